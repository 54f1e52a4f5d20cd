//! Reads a model server's load from Prometheus' text format, piece by piece.

/// Far more than any sample's line. A longer one is skipped.
const MAX_LINE: usize = 16 << 10;

/// vLLM's names, and then SGLang's.
const REQUESTS: [&str; 5] =
    ["num_requests_running", "num_requests_waiting", "num_requests_swapped", "num_running_reqs", "num_queue_reqs"];
/// SGLang counts the first two only as a request ends, and the last as it runs.
const TOKENS: [&str; 3] = ["prompt_tokens_total", "generation_tokens_total", "realtime_tokens_total"];

/// What a server reports, summed over its models and ranks. None where it has no such metric.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Load {
    /// Requests that are running or waiting.
    pub(crate) requests: Option<i64>,
    /// Tokens so far.
    pub(crate) tokens: Option<i64>,
}

#[derive(Default)]
pub(super) struct Parser {
    line: Vec<u8>,
    load: Load,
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
        self.load
    }

    fn end_line(&mut self) {
        if let Some((name, value)) =
            str::from_utf8(&self.line).ok().filter(|line| line.len() <= MAX_LINE).and_then(sample)
        {
            for (names, sum) in [(&REQUESTS[..], &mut self.load.requests), (&TOKENS[..], &mut self.load.tokens)] {
                if names.contains(&name) {
                    *sum = Some(sum.unwrap_or(0).saturating_add(value));
                }
            }
        }
        self.line.clear();
    }
}

/// The name without its server's prefix, and the value. Some exporters turn the prefix's colon into an underscore.
fn sample(line: &str) -> Option<(&str, i64)> {
    let line = line.strip_prefix("vllm").or_else(|| line.strip_prefix("sglang"))?.strip_prefix([':', '_'])?;
    let (name, rest) = line.split_at(line.find(['{', ' ', '\t'])?);
    // A label's value can hold anything, so the labels end at the last brace.
    let value: f64 = rest.rsplit('}').next()?.split_whitespace().next()?.parse().ok()?;
    (value.is_finite() && value >= 0.0).then(|| (name, value.ceil() as i64))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(text: &str, piece: usize) -> (Option<i64>, Option<i64>) {
        let mut parser = Parser::default();
        text.as_bytes().chunks(piece).for_each(|bytes| parser.feed(bytes));
        let load = parser.finish();
        (load.requests, load.tokens)
    }

    #[test]
    fn any_text_reads_the_same_in_any_pieces_and_never_below_zero() {
        let mut rng = fastrand::Rng::with_seed(1);
        let pieces =
            ["\nvllm:num_requests_running", "\nsglang_prompt_tokens_total", " ", " 7", "{", "}", "-", "e99", "é"];
        let mut found = 0;
        for _ in 0..20_000 {
            let text: String = (0..rng.usize(1..9)).map(|_| rng.choice(pieces).unwrap()).collect();
            let (requests, tokens) = read(&text, usize::MAX);
            assert_eq!(read(&text, rng.usize(1..9)), (requests, tokens), "{text}");
            assert!(requests.into_iter().chain(tokens).all(|sum| sum >= 0), "{text}");
            found += usize::from(requests.is_some());
        }
        assert!(found > 200);
    }

    /// Captured from `deploy/examples/vllm/cpu`: before any request, and with six sent to a server that runs four.
    #[test]
    fn what_real_vllm_exports_is_read() {
        for (text, expected) in [
            (include_str!("captured/vllm-0.11.0-idle.txt"), (Some(0), Some(0))),
            (include_str!("captured/vllm-0.11.0-busy.txt"), (Some(4 + 2), Some(209 + 91))),
        ] {
            for piece in [1, 1400, usize::MAX] {
                assert_eq!(read(text, piece), expected);
            }
        }
    }

    #[test]
    fn both_engines_are_read_however_the_text_is_cut() {
        let vllm = "# HELP vllm:num_requests_running Requests.\nvllm:num_requests_running{engine=\"0\"} 2.0\n\
            vllm:num_requests_running{engine=\"1\",model_name=\"é} 9\"} 1.0\r\nvllm:num_requests_waiting 4 1700000000\n\
            vllm:num_requests_waiting_by_reason 50\nvllm:prompt_tokens_total 1e3\nvllm:prompt_tokens_created 17\n\
            vllm:generation_tokens_total{} 5";
        let sglang =
            "sglang:num_running_reqs{tp_rank=\"0\"} 1\nsglang_num_queue_reqs 2\nsglang:realtime_tokens_total 9\n";
        let overlong = format!("vllm:num_requests_running 1{}\nvllm:num_requests_waiting 0\n", " ".repeat(MAX_LINE));
        for (text, expected) in [
            (vllm, (Some(7), Some(1005))),
            (sglang, (Some(3), Some(9))),
            (&overlong, (Some(0), None)),
            ("", (None, None)),
            ("<html>num_requests_running 1</html>", (None, None)),
            ("vllm:num_requests_running NaN\nvllm:num_requests_waiting -1\nvllm:prompt_tokens_total{", (None, None)),
            ("vllm:num_requests_running 1e300\nvllm:num_requests_waiting 1e300", (Some(i64::MAX), None)),
        ] {
            for piece in [1, 7, usize::MAX] {
                assert_eq!(read(text, piece), expected, "{text:.80}");
            }
        }
    }
}
