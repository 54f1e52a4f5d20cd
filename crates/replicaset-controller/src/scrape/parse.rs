//! Reads a model server's load from Prometheus' text format, piece by piece.

use super::load::{Counts, Load, Reading, Usage};

/// Far more than any sample's line. A longer one is skipped.
const MAX_LINE: usize = 16 << 10;
/// Further engines, and those with longer names, count only towards the total.
const MAX_ENGINES: usize = 256;
const MAX_ENGINE_NAME: usize = 16;
/// Values are 64-bit floats, in which a counter this large no longer changes with each token.
const MAX_TOKENS: f64 = (1_u64 << 53) as f64;

/// Ray Serve LLM exports vLLM's series under the second.
const PREFIXES: [&str; 3] = ["vllm", "ray_vllm", "sglang"];

/// What a series measures.
#[derive(Clone, Copy)]
enum Series {
    Running,
    Waiting,
    Tokens,
    KvCache,
    SleepState,
}

impl Series {
    /// Each arm has vLLM's names, and then SGLang's.
    fn named(name: &str) -> Option<Self> {
        match name {
            "num_requests_running" | "num_running_reqs" => Some(Self::Running),
            "num_requests_waiting" | "num_requests_swapped" | "num_queue_reqs" => Some(Self::Waiting),
            // SGLang counts the first two only as a request ends, and the last as it runs.
            "prompt_tokens_total" | "generation_tokens_total" | "realtime_tokens_total" => Some(Self::Tokens),
            // The second is the former name of the first. All are fractions of 1.
            "kv_cache_usage_perc" | "gpu_cache_usage_perc" | "token_usage" => Some(Self::KvCache),
            "engine_sleep_state" => Some(Self::SleepState),
            _ => None,
        }
    }
}

#[derive(Default)]
pub(super) struct Parser {
    line: Vec<u8>,
    /// Until the end, its `usage.kv_cache` is a sum of `kv_cache_samples` values.
    load: Load,
    kv_cache_samples: i64,
}

impl Parser {
    pub(super) fn feed(&mut self, bytes: &[u8]) {
        for piece in bytes.split_inclusive(|byte| *byte == b'\n') {
            let room = (MAX_LINE + 1).saturating_sub(self.line.len());
            self.line.extend_from_slice(&piece[..piece.len().min(room)]);
            if piece.ends_with(b"\n") {
                self.end_line();
            }
        }
    }

    pub(super) fn finish(mut self) -> Load {
        self.end_line();
        if self.load.engines.len() == 1 {
            self.load.engines.clear();
        }
        if let Reading::Value(sum) = &mut self.load.usage.kv_cache {
            *sum /= self.kv_cache_samples;
        }
        self.load
    }

    fn end_line(&mut self) {
        if self.line.len() <= MAX_LINE
            && let Ok(line) = str::from_utf8(&self.line)
            && let Some(sample) = Sample::parse(line)
        {
            add(&mut self.load, &sample);
            self.kv_cache_samples += i64::from(matches!(sample.series, Series::KvCache));
        }
        self.line.clear();
    }
}

fn add(load: &mut Load, sample: &Sample<'_>) {
    let mut counts = Counts::default();
    match sample.series {
        // SGLang exports a total with an empty priority, and then the same requests again for each priority.
        Series::Running | Series::Waiting if sample.label("priority").is_some_and(|it| !it.is_empty()) => return,
        Series::Running => {
            counts.requests = sample.reading(f64::MAX);
            load.usage.running.add(counts.requests);
        }
        Series::Waiting => {
            counts.requests = sample.reading(f64::MAX);
            load.usage.waiting.add(counts.requests);
        }
        Series::Tokens => counts.tokens = sample.reading(MAX_TOKENS),
        Series::KvCache => {
            load.usage.kv_cache.add(sample.kv_cache_reading());
            return;
        }
        Series::SleepState => {
            load.is_asleep |= sample.label("sleep_state") == Some("awake") && sample.value == Some(0.0);
            return;
        }
    }
    let add_to = |sum: &mut Counts| {
        sum.requests.add(counts.requests);
        sum.tokens.add(counts.tokens);
    };
    add_to(&mut load.total);
    if let Some(engine) = sample.label("engine")
        && (1..=MAX_ENGINE_NAME).contains(&engine.len())
        && (load.engines.len() < MAX_ENGINES || load.engines.contains_key(engine))
    {
        add_to(load.engines.entry(engine.into()).or_default());
    }
}

/// One line of a series that we read.
struct Sample<'a> {
    series: Series,
    /// The values are still escaped.
    labels: Vec<(&'a str, &'a str)>,
    /// None if the line is malformed.
    value: Option<f64>,
}

impl<'a> Sample<'a> {
    fn parse(line: &'a str) -> Option<Self> {
        // Some exporters turn the prefix's colon into an underscore.
        let line = PREFIXES.iter().find_map(|prefix| line.strip_prefix(prefix))?.strip_prefix([':', '_'])?;
        let (name, rest) = line.split_at(line.find(['{', ' ', '\t'])?);
        let series = Series::named(name)?;
        let mut labels = Vec::new();
        let rest = match rest.trim_start().strip_prefix('{') {
            Some(inside) => read_labels(inside, &mut labels),
            None => Some(rest),
        };
        // A timestamp or an exemplar may follow the value.
        let value = rest.and_then(|rest| rest.split_whitespace().next()?.parse().ok());
        Some(Self { series, labels, value })
    }

    fn label(&self, key: &str) -> Option<&'a str> {
        self.labels.iter().find(|(other, _)| *other == key).map(|(_, value)| *value)
    }

    fn reading(&self, limit: f64) -> Reading {
        match self.value {
            Some(value) if (0.0..limit).contains(&value) => Reading::Value(value.ceil() as i64),
            _ => Reading::Unreadable,
        }
    }

    fn kv_cache_reading(&self) -> Reading {
        match self.value {
            Some(part) if (0.0..=1.0).contains(&part) => Reading::Value((part * Usage::FULL_KV_CACHE).round() as i64),
            _ => Reading::Unreadable,
        }
    }
}

/// Reads up to the closing brace, and gives what follows it.
fn read_labels<'a>(mut text: &'a str, labels: &mut Vec<(&'a str, &'a str)>) -> Option<&'a str> {
    loop {
        text = text.trim_start_matches([',', ' ']);
        if let Some(rest) = text.strip_prefix('}') {
            return Some(rest);
        }
        let (key, rest) = text.split_once('=')?;
        let rest = rest.trim_start().strip_prefix('"')?;
        let end = closing_quote(rest)?;
        labels.push((key.trim_end(), &rest[..end]));
        text = &rest[end + 1..];
    }
}

fn closing_quote(text: &str) -> Option<usize> {
    let mut is_escaped = false;
    for (position, byte) in text.bytes().enumerate() {
        if byte == b'"' && !is_escaped {
            return Some(position);
        }
        is_escaped = byte == b'\\' && !is_escaped;
    }
    None
}

#[cfg(test)]
mod tests {
    use super::Reading::{Absent, Unreadable, Value};
    use super::*;

    fn load(text: &str, piece: usize) -> Load {
        let mut parser = Parser::default();
        text.as_bytes().chunks(piece).for_each(|bytes| parser.feed(bytes));
        parser.finish()
    }

    fn read(text: &str, piece: usize) -> (Reading, Reading) {
        let total = load(text, piece).total;
        (total.requests, total.tokens)
    }

    #[test]
    fn any_text_reads_the_same_in_any_pieces_and_never_below_zero() {
        let mut rng = fastrand::Rng::with_seed(1);
        let names = ["\nvllm:num_requests_running", "\nsglang_prompt_tokens_total"];
        let pieces = [&names[..], &[" ", " 7", "{", "}", "-", "e99", "é", "engine=\"", "\"", "\\"]].concat();
        let mut found = 0;
        for _ in 0..40_000 {
            let text: String = (0..rng.usize(1..9)).map(|_| *rng.choice(&pieces).unwrap()).collect();
            let (requests, tokens) = read(&text, usize::MAX);
            assert_eq!(read(&text, rng.usize(1..9)), (requests, tokens), "{text}");
            assert!(requests.value().into_iter().chain(tokens.value()).all(|sum| sum >= 0), "{text}");
            found += usize::from(requests.value().is_some());
        }
        assert!(found > 200);
    }

    /// Captured from `deploy/examples/vllm/cpu`: before any request, and with six sent to a server that runs four.
    #[test]
    fn what_real_vllm_exports_is_read() {
        for (text, expected) in [
            (include_str!("captured/vllm-0.11.0-idle.txt"), (Value(0), Value(0))),
            (include_str!("captured/vllm-0.11.0-busy.txt"), (Value(4 + 2), Value(209 + 91))),
        ] {
            for piece in [1, 1400, usize::MAX] {
                assert_eq!(read(text, piece), expected);
            }
        }
    }

    #[test]
    fn each_server_is_read_however_the_text_is_cut_and_nothing_is_guessed() {
        let vllm = "# HELP vllm:num_requests_running Requests.\nvllm:num_requests_running{engine=\"0\"} 2.0\n\
            vllm:num_requests_running{engine=\"1\",model_name=\"é\\\"} 9\"} 1.0\r\n\
            vllm:num_requests_waiting 4 1700000000\n\
            vllm:num_requests_waiting_by_reason 50\nvllm:prompt_tokens_total 1e3\nvllm:prompt_tokens_created 17\n\
            vllm:generation_tokens_total{} 5";
        let sglang =
            "sglang:num_running_reqs{tp_rank=\"0\"} 1\nsglang_num_queue_reqs 2\nsglang:realtime_tokens_total 9\n";
        let overlong = format!("vllm:num_requests_running 1{}\nvllm:num_requests_waiting 0\n", " ".repeat(MAX_LINE));
        for (text, expected) in [
            (vllm, (Value(7), Value(1005))),
            (sglang, (Value(3), Value(9))),
            ("ray_vllm_num_requests_running 1\nray_vllm:generation_tokens_total 2", (Value(1), Value(2))),
            (&overlong, (Value(0), Absent)),
            ("", (Absent, Absent)),
            ("<html>num_requests_running 1</html>", (Absent, Absent)),
            ("vllm:prompt_tokens_total{a=\"b\"} 70 # {trace_id=\"c\"} 1.0", (Absent, Value(70))),
            ("vllm:num_requests_running NaN\nvllm:num_requests_waiting 0", (Unreadable, Absent)),
            ("vllm:num_requests_running 0\nvllm:num_requests_waiting +Inf", (Unreadable, Absent)),
            ("vllm:num_requests_waiting -1\nvllm:prompt_tokens_total{", (Unreadable, Unreadable)),
            ("vllm:prompt_tokens_total 1e19\nvllm:generation_tokens_total 3", (Absent, Unreadable)),
            ("vllm:num_requests_running 1e300\nvllm:num_requests_waiting 1e300", (Unreadable, Absent)),
        ] {
            for piece in [1, 7, usize::MAX] {
                assert_eq!(read(text, piece), expected, "{text:.80}");
            }
        }
    }

    #[test]
    fn running_and_waiting_requests_are_told_apart_and_the_kv_cache_is_a_mean() {
        let engines = "vllm:kv_cache_usage_perc{engine=\"0\"} 1\nvllm:kv_cache_usage_perc{engine=\"1\"} 0.5";
        let both_names = "vllm:gpu_cache_usage_perc 0.25\nvllm:kv_cache_usage_perc 0.25";
        let sglang = "sglang:num_running_reqs{priority=\"\"} 5\nsglang:num_running_reqs{priority=\"1\"} 5\n\
            sglang:num_queue_reqs{priority=\"\"} 2\nsglang:num_queue_reqs{priority=\"None\"} 2\n\
            sglang:token_usage{priority=\"\"} 0.28\nsglang:swa_token_usage 0.1";
        for (text, expected) in [
            (include_str!("captured/vllm-0.11.0-idle.txt"), [Value(0), Value(0), Value(0)]),
            (include_str!("captured/vllm-0.11.0-busy.txt"), [Value(4), Value(2), Value(4122)]),
            (engines, [Absent, Absent, Value(750_000)]),
            (both_names, [Absent, Absent, Value(250_000)]),
            (sglang, [Value(5), Value(2), Value(280_000)]),
            ("vllm:num_requests_waiting 1\nvllm:num_requests_swapped 2", [Absent, Value(3), Absent]),
            ("vllm:num_requests_running 1\nvllm:kv_cache_usage_perc NaN", [Value(1), Absent, Unreadable]),
            ("vllm:num_requests_running -1\nvllm:kv_cache_usage_perc 40", [Unreadable, Absent, Unreadable]),
        ] {
            let Usage { running, waiting, kv_cache } = load(text, 7).usage;
            assert_eq!([running, waiting, kv_cache], expected, "{text:.80}");
        }
        assert_eq!(read(sglang, 7).0, Value(7));
    }

    #[test]
    fn engines_are_kept_apart_and_sleep_is_seen() {
        let text = "vllm:generation_tokens_total{engine=\"0\"} 5\nvllm:generation_tokens_total{engine=\"1\"} 7\n\
            vllm:engine_sleep_state{engine=\"0\",sleep_state=\"discard_all\"} 0.0\n";
        let awake = load(text, 9);
        assert_eq!(["", "0", "1", "2"].map(|engine| awake.tokens_of(engine)), [Some(12), Some(5), Some(7), None]);
        assert!(!awake.is_asleep);
        assert!(load("vllm:engine_sleep_state{engine=\"0\",sleep_state=\"awake\"} 0.0", 9).is_asleep);
    }
}
