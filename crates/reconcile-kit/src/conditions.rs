//! Editing a list of standard conditions.

use jiff::{SignedDuration, Timestamp};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{Condition, Time};

/// Room for any message that a person would read. A container's termination message alone can be 4 KiB.
const MAX_MESSAGE: usize = 2048;
const MAX_REASON: usize = 128;

/// Sets conditions as of one generation and time. Conditions of other types are kept.
pub struct Editor<'a> {
    list: &'a mut Vec<Condition>,
    generation: i64,
    now: Timestamp,
}

impl<'a> Editor<'a> {
    /// An editor of `list`.
    pub fn new(list: &'a mut Vec<Condition>, generation: i64, now: Timestamp) -> Self {
        Self { list, generation, now }
    }

    /// Sets a condition. Its transition time moves only with its status.
    pub fn set(&mut self, kind: &str, status: bool, reason: &str, message: &str) {
        let mut condition = Condition {
            type_: kind.into(),
            status: if status { "True" } else { "False" }.into(),
            reason: valid_reason(reason),
            message: valid_message(message),
            observed_generation: Some(self.generation),
            last_transition_time: time(self.now),
        };
        match self.list.iter_mut().find(|other| other.type_ == kind) {
            Some(former) => {
                if former.status == condition.status {
                    condition.last_transition_time = former.last_transition_time.clone();
                }
                *former = condition;
            }
            None => self.list.push(condition),
        }
    }

    /// Sets a condition to True with the given reason and message, or removes it if there are none.
    pub fn flag(&mut self, kind: &str, cause: Option<(&str, &str)>) {
        match cause {
            Some((reason, message)) => self.set(kind, true, reason, message),
            None => self.list.retain(|condition| condition.type_ != kind),
        }
    }
}

/// The condition of this type.
pub fn find<'a>(list: &'a [Condition], kind: &str) -> Option<&'a Condition> {
    list.iter().find(|condition| condition.type_ == kind)
}

/// The condition of this type, if it is True.
pub fn holding<'a>(list: &'a [Condition], kind: &str) -> Option<&'a Condition> {
    find(list, kind).filter(|condition| condition.status == "True")
}

/// Whether the condition of this type is True.
pub fn holds(list: &[Condition], kind: &str) -> bool {
    holding(list, kind).is_some()
}

/// The message of this condition, if it holds in `list` and did not hold with that message in `stored`.
pub fn news<'a>(list: &'a [Condition], stored: &[Condition], kind: &str) -> Option<&'a str> {
    let message = &holding(list, kind)?.message;
    holding(stored, kind).is_none_or(|former| former.message != *message).then_some(message)
}

/// Gives each condition whose status is as in `stored` its stored transition time, whatever edits came between.
pub fn keep_times(list: &mut [Condition], stored: &[Condition]) {
    for condition in list {
        if let Some(former) = find(stored, &condition.type_).filter(|former| former.status == condition.status) {
            condition.last_transition_time = former.last_transition_time.clone();
        }
    }
}

/// The time as the API server will store it, in whole seconds.
pub fn time(now: Timestamp) -> Time {
    Time(Timestamp::from_second(now.as_second()).unwrap_or(now))
}

/// `seconds` after `start`, or the end of time.
pub fn after(start: Timestamp, seconds: i64) -> Timestamp {
    start.checked_add(SignedDuration::from_secs(seconds)).unwrap_or(Timestamp::MAX)
}

/// Reasons from container runtimes can be any text, which would make the API server refuse the whole status.
pub fn valid_reason(reason: &str) -> String {
    let word = reason.chars().filter(char::is_ascii_alphanumeric).skip_while(char::is_ascii_digit);
    Some(word.take(MAX_REASON).collect::<String>()).filter(|word| !word.is_empty()).unwrap_or_else(|| "Unknown".into())
}

/// The message, cut to a readable length.
pub fn valid_message(message: &str) -> String {
    message[..message.floor_char_boundary(MAX_MESSAGE)].into()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_text_becomes_a_valid_reason() {
        for (given, valid) in [("OOMKilled", "OOMKilled"), ("", "Unknown"), ("137", "Unknown"), ("2 bad: é!", "bad")] {
            assert_eq!(valid_reason(given), valid);
        }
    }

    #[test]
    fn the_transition_time_moves_only_with_the_status() {
        let mut list = Vec::new();
        let mut set = |second, status, reason| {
            Editor::new(&mut list, 1, after(Timestamp::UNIX_EPOCH, second)).set("Ready", status, reason, "");
            list[0].last_transition_time.0.as_second()
        };
        assert_eq!([set(1, false, "A"), set(2, false, "B"), set(3, true, "B")], [1, 1, 3]);
    }
}
