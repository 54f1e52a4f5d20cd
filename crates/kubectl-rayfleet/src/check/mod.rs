//! Checks manifests with no cluster. What `kubectl apply` would refuse is a problem, and any other finding a warning.

mod documents;
mod metadata;
mod object;
mod schema;
#[cfg(test)]
mod tests;

use anyhow::{Result, ensure};
use object::Checker;
use serde::Serialize;
use serde_json::json;

use crate::arguments::Files;
use crate::output::{Colour, Output, plain};

#[derive(Debug, Default, Serialize)]
struct Problem {
    file: String,
    /// The object's kind and name, or the document's number.
    #[serde(skip_serializing_if = "String::is_empty")]
    object: String,
    #[serde(skip_serializing_if = "String::is_empty")]
    field: String,
    problem: String,
}

#[derive(Default)]
struct Report {
    checked: usize,
    skipped: usize,
    problems: Vec<Problem>,
    warnings: Vec<Problem>,
}

pub(crate) fn run(files: &Files, out: &Output) -> Result<()> {
    let (checker, mut report) = (Checker::new(files.limits), Report::default());
    for (file, text) in documents::read(files) {
        match text {
            Ok(text) => report.add(&checker, &file, &text),
            Err(problem) => report.problems.push(Problem { file, problem, ..Problem::default() }),
        }
    }
    let Report { checked, skipped, problems, warnings } = &report;
    if out.json {
        out.document(&json!({"checked": checked, "skipped": skipped, "problems": problems, "warnings": warnings}));
    } else {
        for problem in problems {
            out.line(&problem.line(out, Colour::Red));
        }
        for warning in warnings {
            out.line(&format!("warning: {}", warning.line(out, Colour::Yellow)));
        }
    }
    let mut tally = format!("checked: {checked}, of other kinds: {skipped}");
    if !warnings.is_empty() {
        tally = format!("warnings: {}, {tally}", warnings.len());
    }
    ensure!(problems.is_empty(), "problems: {}, {tally}", problems.len());
    ensure!(warnings.is_empty() || !files.strict, "{tally}");
    ensure!(checked + skipped > 0, "there is no object to check");
    if *checked == 0 {
        eprintln!("no object is of a kind that rayfleet serves; if one should be, look at its kind and apiVersion");
    }
    if !out.json {
        out.line(&format!("{}; {tally}", out.paint(Colour::Green, "no problems")));
    }
    Ok(())
}

impl Problem {
    fn line(&self, out: &Output, colour: Colour) -> String {
        let field = if self.field.is_empty() { String::new() } else { out.paint(colour, &plain(&self.field)) };
        let parts = [plain(&self.file), plain(&self.object), field, plain(&self.problem)];
        parts.into_iter().filter(|part| !part.is_empty()).collect::<Vec<_>>().join(": ")
    }
}

impl Report {
    fn add(&mut self, checker: &Checker, file: &str, text: &str) {
        for (number, document) in (1..).zip(documents::split(text)) {
            let problem = |object, field, problem| Problem { file: file.into(), object, field, problem };
            let place = || format!("document {number}");
            let document = match document {
                Ok(document) => document,
                Err(error) => {
                    self.problems.push(problem(place(), String::new(), error));
                    continue;
                }
            };
            if let Some(repeated) = document.repeated_key {
                let warning = format!("{repeated}; kubectl keeps only the last, so remove one");
                self.warnings.push(problem(place(), String::new(), warning));
            }
            for object in documents::objects(document.value) {
                let Some(found) = checker.check(&object) else {
                    self.skipped += 1;
                    continue;
                };
                self.checked += 1;
                let named = object["kind"].as_str().zip(object["metadata"]["name"].as_str());
                let name = named.map_or_else(place, |(kind, name)| format!("{kind} {name}"));
                self.problems.extend(found.problems.into_iter().map(|it| problem(name.clone(), it.field, it.problem)));
                self.warnings.extend(found.warnings.into_iter().map(|it| problem(name.clone(), it.field, it.problem)));
            }
        }
    }
}
