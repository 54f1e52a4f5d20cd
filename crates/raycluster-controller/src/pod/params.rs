//! The flags for `ray start`: the user's, and defaults from the container's resources. Ray's autoscaler derives a
//! node's capacity by the same rules, and the two must agree.

use ray_api::pod::{ACCELERATORS, Resources, is_gpu};
use ray_api::quantity::Amount;
use ray_api::{StringMap, start_params};
use serde_json::{Map, Value};

use super::{METRICS_PORT, Node};

pub(super) const AGENT_PORT: u16 = 52365;

impl Node<'_> {
    pub(super) fn set_params(&mut self) {
        let group = self.group.spec;
        let mut params = group.params.clone();
        from_group_resources(group.resources, &mut params);
        from_container(&self.ray.resources, &mut params);
        if !group.labels.is_empty() {
            let labels: Vec<_> = group.labels.iter().map(|(key, value)| format!("{key}={value}")).collect();
            params.insert("labels".into(), labels.join(","));
        }
        let (key, value) =
            if group.is_head { ("dashboard-host", "0.0.0.0".into()) } else { ("address", self.head_address()) };
        params.entry(key.into()).or_insert(value);
        params.entry("metrics-export-port".into()).or_insert(METRICS_PORT.to_string());
        params.entry("dashboard-agent-listen-port".into()).or_insert(AGENT_PORT.to_string());
        params.insert("block".into(), "true".into());
        if group.is_head && self.of.cluster.spec.enable_in_tree_autoscaling {
            params.insert("no-monitor".into(), "true".into());
        }
        self.params = params;
    }
}

fn from_group_resources(resources: &StringMap, params: &mut StringMap) {
    let mut custom = Map::new();
    for (name, amount) in resources.iter().filter_map(|(name, text)| Some((name, Amount::parse(text)?))) {
        let param = match name.to_lowercase().as_str() {
            "cpu" => "num-cpus",
            "memory" => "memory",
            name if is_gpu(name) => "num-gpus",
            _ => {
                custom.insert(name.clone(), number(amount));
                continue;
            }
        };
        params.insert(param.into(), amount.round_up().to_string());
    }
    if !custom.is_empty() {
        params.insert("resources".into(), quoted(custom));
    }
}

fn from_container(resources: &Resources, params: &mut StringMap) {
    let gpus = resources.limits.keys().filter(|name| is_gpu(name)).find_map(|name| resources.limit(name));
    let cpus = resources.limit("cpu").or(resources.request("cpu"));
    for (param, amount) in [("num-cpus", cpus), ("memory", resources.limit("memory")), ("num-gpus", gpus)] {
        if let Some(amount) = amount {
            params.entry(param.into()).or_insert(amount.round_up().to_string());
        }
    }
    let accelerator = ACCELERATORS.iter().find_map(|(kubernetes, ray)| Some((*ray, resources.limit(kubernetes)?)));
    if let Some((name, amount)) = accelerator
        && let Some(mut custom) = params.get("resources").map_or(Some(Map::new()), |given| unquoted(given))
        && !ACCELERATORS.iter().any(|(_, ray)| custom.contains_key(*ray))
    {
        custom.insert(name.into(), number(amount));
        params.insert("resources".into(), quoted(custom));
    }
}

fn number(amount: Amount) -> Value {
    if amount.to_f64().fract() == 0.0 { amount.round_up().into() } else { amount.to_f64().into() }
}

/// One word for the shell.
fn quoted(resources: Map<String, Value>) -> String {
    let mut resources = Value::Object(resources);
    resources.sort_all_objects();
    start_params::quote(&resources.to_string())
}

/// The JSON object in a `resources` param, unless it takes a shell to tell.
fn unquoted(param: &str) -> Option<Map<String, Value>> {
    if let Some(Value::Object(resources)) = start_params::plain_json(param) {
        return Some(resources);
    }
    let param = Some(param.trim()).filter(|param| !param.contains(['$', '`']))?;
    let within = |quote| param.strip_prefix(quote)?.strip_suffix(quote);
    let text = within('\'').map(Into::into).or_else(|| within('"').map(|text| text.replace(r#"\""#, "\"")));
    serde_json::from_str(text.as_deref().unwrap_or(param)).ok()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::pod::map;
    use serde_json::json;

    fn derived(limits: Value, given: StringMap) -> StringMap {
        let mut params = given;
        from_container(&serde_json::from_value(json!({"limits": limits})).unwrap(), &mut params);
        params
    }

    #[test]
    fn an_accelerator_joins_the_users_resources_in_every_spelling() {
        for given in [r#"'{"a": 1}'"#, r#""{\"a\": 1}""#, r#"{"a": 1}"#] {
            let params = derived(json!({"google.com/tpu": 4, "nvidia.com/gpu": 1}), map([("resources", given)]));
            assert_eq!(params, map([("num-gpus", "1"), ("resources", r#"'{"TPU":4,"a":1}'"#)]), "{given}");
        }
    }

    #[test]
    fn an_accelerator_joins_plain_json_that_has_a_dollar_sign() {
        let params = derived(json!({"google.com/tpu": 4}), map([("resources", r#"{"a$": 1}"#)]));
        assert_eq!(params, map([("resources", r#"'{"TPU":4,"a\u0024":1}'"#)]));
    }

    #[test]
    fn resources_that_name_an_accelerator_or_need_a_shell_stay_as_written() {
        for given in [r#"'{"TPU": 1}'"#, r#""{\"$POOL\": 1}""#, "'", "nonsense"] {
            let params = derived(json!({"google.com/tpu": 4, "amd.com/gpu": 2}), map([("resources", given)]));
            assert_eq!(params, map([("num-gpus", "2"), ("resources", given)]));
        }
    }

    #[test]
    fn any_names_make_one_inert_word_that_reads_back() {
        let mut rng = fastrand::Rng::with_seed(1);
        let pieces = ["a", "'", "\"", "\\", "$", "(", "\n", " ", "{", "}", ":", "1", "é"];
        for _ in 0..20_000 {
            let name: String = (0..rng.usize(..7)).map(|_| rng.choice(pieces).unwrap()).collect();
            assert!(unquoted(&name).is_none_or(|read| unquoted(&quoted(read.clone())) == Some(read)), "{name}");
            let resources = Map::from_iter([(name, json!(1))]);
            let word = quoted(resources.clone());
            assert!(!word[1..word.len() - 1].contains(['\'', '$', '\n']), "{word}");
            assert_eq!(unquoted(&word), Some(resources));
        }
    }

    #[test]
    fn the_first_gpu_that_is_not_zero_counts_and_none_are_summed() {
        let limits = json!({"amd.com/gpu": 0, "intel.com/gpu": 2, "nvidia.com/gpu": 8});
        assert_eq!(derived(limits, map([])), map([("num-gpus", "2")]));
    }

    #[test]
    fn a_groups_resources_are_rounded_up_and_their_names_stay_text() {
        let mut params = StringMap::new();
        from_group_resources(&map([("CPU", "1500m"), ("GPU", "1"), ("a'$(b)", "0.5"), ("bad", "x")]), &mut params);
        assert_eq!(params, map([("num-cpus", "2"), ("num-gpus", "1"), ("resources", r#"'{"a\u0027\u0024(b)":0.5}'"#)]));
    }
}
