//! The Ray container's command.

use ray_api::start_params::{self, Reader};
use ray_api::{StringMap, keys};

use super::Node;

/// Flags that take `true` or `false` as their value, rather than being present or absent.
const VALUED: [&str; 3] = ["log-color", "include-dashboard", "include-log-monitor"];

impl Node<'_> {
    pub(super) fn set_command_and_env(&mut self) {
        // The annotation may also come from the controller's default pod annotations.
        let is_annotated = keys::is_true(&self.pod.metadata.annotations, keys::OVERWRITE_COMMAND);
        let keeps_command = is_annotated || self.of.cluster.keeps_command(self.group);
        let start = ray_start(self.is_head(), &self.params, Reader::of(&self.ray, keeps_command));
        if !keeps_command {
            let own: Vec<&str> = self.ray.command.iter().chain(&self.ray.args).map(String::as_str).collect();
            let before = if own.is_empty() { String::new() } else { own.join(" ") + " && " };
            self.ray.args = vec![format!("{before}ulimit -n ${{RAY_START_ULIMIT_OPEN_FILES:-65536}}; {start}")];
            self.ray.command = self.of.shell();
        }
        self.set_env(start);
    }
}

fn ray_start(head: bool, params: &StringMap, reader: Reader) -> String {
    let flags = params.iter().filter_map(|(key, value)| match value.to_lowercase().parse() {
        Ok(present) if !VALUED.contains(&key.as_str()) => bool::then(present, || format!(" --{key}")),
        _ => Some(format!(" --{key}={}", start_params::spell(value, reader))),
    });
    std::iter::once(if head { "ray start --head" } else { "ray start" }.to_owned()).chain(flags).collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::pod::map;

    #[test]
    fn switches_are_bare_or_absent_except_those_that_take_a_value() {
        let params = map([("block", "True"), ("quiet", "false"), ("include-dashboard", "false"), ("ip", "$POD_IP")]);
        assert_eq!(
            ray_start(true, &params, Reader::Shell),
            "ray start --head --block --include-dashboard=false --ip=$POD_IP"
        );
    }
}
