//! The runs' figures, and the table of them.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::{self, Write as _};
use std::fs::{self, File};
use std::io::{ErrorKind, Write as _};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize};

use super::contender::Contender;
use super::targets;
use super::workloads::Workload::{self, A, B, C, D, E, F, G, H};

pub(super) type Figures = BTreeMap<String, f64>;

/// Marks a run that was given up, whose figures are all lower bounds.
pub(super) const UNFINISHED: &str = "unfinished";

const ROWS: [(Workload, &str, &str); 27] = [
    (A, "seconds", "time, s"),
    (A, "cpu", "CPU, s"),
    (A, "memory", "memory, MiB"),
    (A, "writes", "writes"),
    (A, "events", "of which events"),
    (B, "seconds", "time, s"),
    (B, "rollout", "of which the rollout, s"),
    (B, "cpu", "CPU, s"),
    (B, "memory", "memory, MiB"),
    (B, "writes", "writes"),
    (C, "seconds", "time, s"),
    (C, "small", "the small cluster, s"),
    (C, "cpu", "CPU, s"),
    (C, "memory", "memory, MiB"),
    (C, "writes", "writes"),
    (D, "seconds", "until a new fleet is available, s"),
    (D, "cpu", "CPU, s"),
    (D, "memory", "memory, MiB"),
    (D, "writes", "writes"),
    (E, "latency", "until the pods exist, ms"),
    (E, "empty", "memory with no objects, MiB"),
    (F, "loss_median", "from a loss to the head's label, median, s"),
    (F, "loss", "at the 99th percentile, s"),
    (F, "trouble", "from trouble to the status, at worst, s"),
    (G, "added", "added memory, MiB"),
    (H, "millicores", "CPU, millicores"),
    (H, "scrapes", "scrapes a second"),
];

#[derive(Debug, Default, Serialize, Deserialize)]
pub(super) struct Run {
    pub(super) workload: Workload,
    pub(super) contender: Contender,
    /// Whether it is at a tenth of the size.
    pub(super) tenth: bool,
    pub(super) round: usize,
    pub(super) size: u16,
    pub(super) figures: Figures,
}

impl Run {
    pub(super) fn headline(&self) -> String {
        let figures = self.figures.iter().filter(|(key, _)| !key.contains('/'));
        figures.map(|(key, value)| format!("{key} {}", number(*value))).collect::<Vec<_>>().join(", ")
    }
}

impl fmt::Display for Run {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let tenth = if self.tenth { " at a tenth" } else { "" };
        write!(f, "{:?}{tenth}, {}, round {}", self.workload, self.contender, self.round + 1)
    }
}

/// One figure over the rounds.
#[derive(Clone, Copy)]
pub(super) struct Summary {
    pub(super) median: f64,
    pub(super) least: f64,
    pub(super) most: f64,
    pub(super) is_unfinished: bool,
}

impl Summary {
    pub(super) fn of(values: Vec<f64>) -> Option<Self> {
        Some(Self {
            least: values.iter().copied().reduce(f64::min)?,
            most: values.iter().copied().reduce(f64::max)?,
            median: median(values)?,
            is_unfinished: false,
        })
    }
}

impl fmt::Display for Summary {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let [median, least, most] = [self.median, self.least, self.most].map(number);
        write!(f, "{}{median}", if self.is_unfinished { "over " } else { "" })?;
        if least == most { Ok(()) } else { write!(f, " ({least}–{most})") }
    }
}

pub(super) struct Results {
    runs: Vec<Run>,
    file: Option<PathBuf>,
}

impl Results {
    /// With the runs that `folder` has already.
    pub(super) fn open(folder: Option<&Path>) -> Result<Self> {
        let Some(folder) = folder else { return Ok(Self { runs: Vec::new(), file: None }) };
        fs::create_dir_all(folder).with_context(|| format!("cannot make {}", folder.display()))?;
        let file = folder.join("runs.jsonl");
        let text = match fs::read_to_string(&file) {
            Err(error) if error.kind() == ErrorKind::NotFound => String::new(),
            read => read?,
        };
        let runs: Result<Vec<Run>, _> = text.lines().map(serde_json::from_str).collect();
        let runs = runs.with_context(|| format!("{} is damaged; remove it or the bad line", file.display()))?;
        Ok(Self { runs, file: Some(file) })
    }

    /// Each workload has one size.
    pub(super) fn size(&self, workload: Workload) -> Option<u16> {
        self.runs.iter().find(|run| run.workload == workload).map(|run| run.size)
    }

    pub(super) fn check_size(&self, run: &Run) -> Result<()> {
        let (workload, size) = (run.workload, self.size(run.workload).unwrap_or(run.size));
        ensure!(size == run.size, "it has runs of {workload:?} of another size; give --size {size}, or another folder");
        Ok(())
    }

    pub(super) fn has(&self, run: &Run) -> bool {
        let identity = |run: &Run| (run.workload, run.contender, run.tenth, run.round);
        self.runs.iter().any(|other| identity(other) == identity(run))
    }

    pub(super) fn add(&mut self, run: Run) -> Result<()> {
        if let Some(file) = &self.file {
            writeln!(File::options().create(true).append(true).open(file)?, "{}", serde_json::to_string(&run)?)?;
        }
        self.runs.push(run);
        Ok(())
    }

    pub(super) fn summary(&self, workload: Workload, contender: Contender, key: &str) -> Option<Summary> {
        self.summarise(workload, contender, false, |figures| figures.get(key).copied())
    }

    pub(super) fn summarise(
        &self,
        workload: Workload,
        contender: Contender,
        tenth: bool,
        figure: impl Fn(&Figures) -> Option<f64>,
    ) -> Option<Summary> {
        let runs =
            self.runs.iter().filter(|run| (run.workload, run.contender, run.tenth) == (workload, contender, tenth));
        let values: Vec<_> = runs.clone().filter_map(|run| figure(&run.figures)).collect();
        let is_unfinished = runs.into_iter().any(|run| run.figures.contains_key(UNFINISHED));
        Some(Summary { is_unfinished, ..Summary::of(values)? })
    }

    /// What follows `prefix` in any figure's key.
    fn keys(&self, prefix: &str) -> BTreeSet<&str> {
        self.runs.iter().flat_map(|run| run.figures.keys()).filter_map(|key| key.strip_prefix(prefix)).collect()
    }
}

pub(super) fn median(mut values: Vec<f64>) -> Option<f64> {
    values.sort_by(f64::total_cmp);
    Some((values.get(values.len() / 2)? + values[(values.len() - 1) / 2]) / 2.0)
}

/// Three digits or so, with thousands set apart.
pub(super) fn number(value: f64) -> String {
    match value.abs() {
        999.5.. => format!("{},{:03}", (value.round() / 1000.0).trunc(), value.round().abs() % 1000.0),
        99.95.. => format!("{value:.0}"),
        _ if value.fract() == 0.0 => format!("{value:.0}"),
        9.995.. => format!("{value:.1}"),
        0.1.. => format!("{value:.2}"),
        _ => format!("{value:.3}"),
    }
}

pub(super) fn render(results: &Results) -> Result<String> {
    ensure!(!results.runs.is_empty(), "there is no run to report; check --workloads, --contenders and --out");
    let mut contenders = Contender::ALL.to_vec();
    contenders.retain(|contender| results.runs.iter().any(|run| run.contender == *contender));
    let heading = |first| {
        let names: Vec<_> = contenders.iter().map(Contender::to_string).collect();
        format!("| {first} | {} |\n|---|{}\n", names.join(" | "), "---|".repeat(names.len()))
    };
    let row = |label: String, cell: &dyn Fn(Contender) -> Option<String>| {
        let cells: Vec<_> = contenders.iter().map(|contender| cell(*contender).unwrap_or_default()).collect();
        if cells.concat().is_empty() { String::new() } else { format!("| {label} | {} |\n", cells.join(" | ")) }
    };
    let rounds = results.runs.iter().map(|run| run.round + 1).max().unwrap_or_default();
    let sizes = Workload::ALL.into_iter().filter_map(|it| Some(format!("{it:?} {}%", results.size(it)?)));
    let mut text = format!(
        "Sizes: {}. Rounds: {rounds}. CPU and memory are those of all a contender's processes together.\n\n{}",
        sizes.collect::<Vec<_>>().join(", "),
        heading("Median (range)")
    );
    for (workload, key, label) in ROWS {
        text += &row(format!("{workload:?}: {label}"), &|who| Some(results.summary(workload, who, key)?.to_string()));
    }
    write!(text, "\n{}", heading("Requests by verb, median"))?;
    for workload in Workload::ALL {
        text += &row(format!("{workload:?}"), &|who| {
            let counts = results.keys("verb/").into_iter().filter_map(|verb| {
                let key = format!("verb/{verb}");
                let count =
                    results.summarise(workload, who, false, |all| Some(all.get(&key).copied().unwrap_or(0.0)))?;
                (count.median > 0.0).then(|| format!("{verb} {}", number(count.median.round())))
            });
            Some(counts.collect::<Vec<_>>().join(", "))
        });
    }
    write!(text, "\n{}", targets::render(results))?;
    Ok(text)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn medians_and_numbers_read_as_they_should() {
        assert_eq!([vec![], vec![3.0, 1.0, 9.0], vec![4.0, 1.0]].map(median), [None, Some(3.0), Some(2.5)]);
        assert_eq!(
            [0.0, 0.0123, 1.256, 12.34, 123.4, 999.6, 12_034.0].map(number),
            ["0", "0.012", "1.26", "12.3", "123", "1,000", "12,034"]
        );
    }
}
