//! Reading the Prometheus text format.

/// One scrape of `/metrics`.
#[derive(Debug)]
pub struct Metrics(pub(crate) String);

impl Metrics {
    /// The sum of a metric's series that have all these labels, if there is any such series.
    pub fn sum(&self, name: &str, labels: &[(&str, &str)]) -> Option<f64> {
        let value = |line: &str| {
            let (series, value) = line.rsplit_once(' ')?;
            let (metric, present) = series.trim_end_matches('}').split_once('{').unwrap_or((series, ""));
            let has = |(key, value): &(&str, &str)| present.split(',').any(|pair| pair == format!("{key}=\"{value}\""));
            (metric == name && labels.iter().all(has)).then(|| value.parse::<f64>().unwrap())
        };
        self.0.lines().filter_map(value).reduce(|a, b| a + b)
    }
}

#[cfg(test)]
mod tests {
    use super::Metrics;

    #[test]
    fn a_sum_takes_only_series_of_that_name_with_those_labels() {
        let metrics = Metrics("# TYPE a counter\na{x=\"1\",y=\"1\"} 2\na{x=\"2\",y=\"1\"} 3\nab 7\n".into());
        assert_eq!(metrics.sum("a", &[]), Some(5.0));
        assert_eq!(metrics.sum("a", &[("x", "2"), ("y", "1")]), Some(3.0));
        assert_eq!(metrics.sum("ab", &[]), Some(7.0));
        assert_eq!(metrics.sum("a", &[("x", "3")]), None);
    }
}
