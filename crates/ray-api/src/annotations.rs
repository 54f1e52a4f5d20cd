//! The annotations in which the controllers keep their state, and those that they copy for the user.

use std::fmt;
use std::str::FromStr;

use crate::{StringMap, keys};

/// An annotation's value is not of the form `TEXT/NUMBER`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("the annotation is not of the form TEXT/NUMBER")]
pub struct Malformed;

/// The value of [`keys::CURRENT_FOR`]: the fleet, and its last generation, for which a ReplicaSet was the new one.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct CurrentFor {
    /// The fleet's UID.
    pub fleet_uid: String,
    /// The fleet's generation.
    pub generation: i64,
}

impl fmt::Display for CurrentFor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.fleet_uid, self.generation)
    }
}

impl FromStr for CurrentFor {
    type Err = Malformed;

    fn from_str(value: &str) -> Result<Self, Malformed> {
        let (fleet_uid, generation) = text_and_number(value)?;
        Ok(Self { fleet_uid, generation })
    }
}

/// The value of [`keys::MADE_ROOM_FOR`], on a ReplicaSet that has lost a cluster so that another can have one.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct MadeRoomFor {
    /// The name of the ReplicaSet that is to have the room.
    pub replica_set: String,
    /// How many available clusters that ReplicaSet had at the time.
    pub available_before: i32,
}

impl fmt::Display for MadeRoomFor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.replica_set, self.available_before)
    }
}

impl FromStr for MadeRoomFor {
    type Err = Malformed;

    fn from_str(value: &str) -> Result<Self, Malformed> {
        let (replica_set, available_before) = text_and_number(value)?;
        Ok(Self { replica_set, available_before })
    }
}

fn text_and_number<N: FromStr>(value: &str) -> Result<(String, N), Malformed> {
    let (text, number) = value.split_once('/').ok_or(Malformed)?;
    Ok((text.into(), number.parse().map_err(|_| Malformed)?))
}

/// The user's own annotations. They are copied from a fleet to its new ReplicaSet, and back in an undo.
pub fn copied_with_revision(annotations: &StringMap) -> StringMap {
    const NOT_COPIED: [&str; 12] = [
        keys::COPIED_ANNOTATIONS,
        keys::RECREATE,
        keys::PROMOTE,
        keys::RETRY,
        keys::MADE_ROOM_FOR,
        keys::REVISION,
        keys::REVISION_HISTORY,
        keys::DESIRED_REPLICAS,
        keys::MAX_REPLICAS,
        keys::ROLLBACK_TO,
        keys::TEMPLATE_DIGEST,
        keys::CURRENT_FOR,
    ];
    let mut copied = annotations.clone();
    copied.retain(|key, _| !NOT_COPIED.contains(&key.as_str()));
    copied
}

/// A template's annotations, for a new cluster or pod. A template that was copied from a running object may hold the
/// controllers' notes about that object, and they are not true of a new one.
pub fn for_new_object(mut annotations: StringMap) -> StringMap {
    let on_clusters = [keys::DRAINING_SINCE, keys::GAVE_WAY_TO, keys::REPLACE, keys::KUEUE_LABELS];
    let on_pods = [keys::ORIGINAL_LABELS, keys::IN_TRAFFIC, keys::ASSEMBLING];
    for key in on_clusters.into_iter().chain(on_pods) {
        annotations.remove(key);
    }
    annotations
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_stored_forms_read_back_and_nothing_else_is_read() {
        let made_room = MadeRoomFor { replica_set: "llm-7dd876".into(), available_before: 2 };
        assert_eq!((made_room.to_string(), "llm-7dd876/2".parse()), ("llm-7dd876/2".into(), Ok(made_room)));
        let current = CurrentFor { fleet_uid: "0b1c".into(), generation: 7 };
        assert_eq!((current.to_string(), "0b1c/7".parse()), ("0b1c/7".into(), Ok(current)));
        for value in ["", "llm", "llm/", "llm/x", "a/1/2", "llm/99999999999"] {
            assert_eq!(value.parse::<MadeRoomFor>(), Err(Malformed), "{value}");
        }
    }
}
