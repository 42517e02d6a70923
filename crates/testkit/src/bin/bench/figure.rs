//! One measured figure, and the table that shows them all.

/// Less is better in every row.
pub(crate) struct Row {
    pub(crate) what: &'static str,
    pub(crate) unit: &'static str,
    /// One value for each round.
    pub(crate) ours: Vec<f64>,
    pub(crate) target: Option<f64>,
    pub(crate) peer: Option<(&'static str, Vec<f64>)>,
}

impl Row {
    pub(crate) fn misses_target(&self) -> bool {
        self.target.is_some_and(|target| median(&self.ours) >= target)
    }

    /// The median of the rounds, and their range.
    fn spread(&self, values: &[f64]) -> String {
        let least = values.iter().copied().fold(f64::INFINITY, f64::min);
        let most = values.iter().copied().fold(f64::NEG_INFINITY, f64::max);
        let digits = if most < 10.0 { 2 } else { 1 };
        format!("{:.digits$} {} ({least:.digits$} to {most:.digits$})", median(values), self.unit)
    }

    fn cells(&self) -> [String; 5] {
        let beside = |(peer, theirs): &(&str, Vec<f64>)| {
            (
                format!("{peer}: {}", self.spread(theirs)),
                format!("{:.1}x", median(theirs) / median(&self.ours)),
            )
        };
        let (peer, ratio) = self.peer.as_ref().map(beside).unwrap_or_default();
        let verdict = if self.misses_target() { "MISSED" } else { "met" };
        [
            self.what.to_owned(),
            self.spread(&self.ours),
            self.target.map(|it| format!("{it} {}: {verdict}", self.unit)).unwrap_or_default(),
            peer,
            ratio,
        ]
    }
}

/// In Markdown, so that it can go into the docs as it stands.
pub(crate) fn print_table(rows: &[Row]) {
    let heading = ["Figure", "Lightsout", "Target", "Peer", "Peer / Lightsout"].map(String::from);
    let mut lines: Vec<_> = [heading].into_iter().chain(rows.iter().map(Row::cells)).collect();
    let widths: [usize; 5] =
        std::array::from_fn(|column| lines.iter().map(|line| line[column].len()).max().unwrap());
    lines.insert(1, widths.map(|width| "-".repeat(width)));
    for line in lines {
        let cells = line.iter().zip(widths).map(|(cell, width)| format!("| {cell:width$} "));
        println!("{}|", cells.collect::<String>());
    }
}

pub(crate) fn median(values: &[f64]) -> f64 {
    let mut sorted = values.to_vec();
    sorted.sort_by(f64::total_cmp);
    (sorted[(sorted.len() - 1) / 2] + sorted[sorted.len() / 2]) / 2.0
}
