//! The headline figures as bars, in SVG.

use super::contender::Contender;
use super::report::{Results, number};
use super::workloads::Workload::{self, A, B, C, D};

const PANELS: [(Workload, &str, &str); 8] = [
    (A, "seconds", "A: many fleets, seconds"),
    (B, "seconds", "B: one large fleet and its rollout, seconds"),
    (C, "seconds", "C: large clusters, seconds"),
    (C, "small", "C: a small cluster's wait meanwhile, seconds"),
    (A, "cpu", "A: CPU seconds"),
    (A, "writes", "A: API writes"),
    (D, "memory", "D: peak memory, MiB"),
    (D, "seconds", "D: from restart to a new fleet, seconds"),
];
const PANEL: (usize, usize) = (420, 145);
const LONGEST_BAR: f64 = 220.0;

pub(super) fn draw(results: &Results) -> String {
    let panels = PANELS.iter().map(|&(workload, key, title)| {
        let bars = Contender::ALL.into_iter().filter_map(|who| Some((who, results.summary(workload, who, key)?)));
        (title, bars.collect::<Vec<_>>())
    });
    let panels: Vec<_> = panels.filter(|(_, bars)| !bars.is_empty()).collect();
    let (width, height) = (2 * PANEL.0, panels.len().div_ceil(2) * PANEL.1 + 32);
    let mut lines = vec![
        format!(
            r##"<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}" font-family="sans-serif" font-size="13" fill="#222">"##
        ),
        r##"<rect width="100%" height="100%" fill="#fff"/>"##.into(),
    ];
    for (position, (title, bars)) in panels.iter().enumerate() {
        let (left, top) = (position % 2 * PANEL.0 + 12, position / 2 * PANEL.1 + 22);
        lines.push(format!(r#"<g transform="translate({left} {top})"><text font-weight="bold">{title}</text>"#));
        let scale = LONGEST_BAR / bars.iter().map(|(_, figure)| figure.most).fold(f64::MIN_POSITIVE, f64::max);
        for (row, (who, figure)) in bars.iter().enumerate() {
            let [median, least, most] = [figure.median, figure.least, figure.most].map(|value| value * scale);
            let colour = match who {
                Contender::Floor => "#bbb",
                Contender::Rayfleet => "#1f77b4",
                Contender::Release => "#9ecae1",
                Contender::Peers | Contender::Tuned => "#e8a04c",
            };
            let (y, label) =
                (row * 21 + 10, if figure.is_unfinished { "over " } else { "" }.to_owned() + &number(figure.median));
            lines.push(format!(
                r##"<g transform="translate(110 {y})"><text x="-6" y="13" text-anchor="end">{who}</text><rect width="{median:.1}" height="16" fill="{colour}"/><path d="M{least:.1} 8H{most:.1}" stroke="#222"/><text x="{:.1}" y="13">{label}</text></g>"##,
                most + 6.0
            ));
        }
        lines.push("</g>".into());
    }
    let note = "Less is better. Bars are medians, and lines span the rounds.";
    lines.push(format!(r##"<text x="12" y="{}" fill="#666">{note}</text></svg>"##, height - 12));
    lines.join("\n") + "\n"
}
