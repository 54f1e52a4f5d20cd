//! Reading KubeRay's environment variables.

use std::str::FromStr;

/// The variables of a process. An empty one counts as unset.
pub struct Environment<F>(pub F);

impl<F: Fn(&str) -> Option<String>> Environment<F> {
    /// Sets `text` if the variable is set.
    pub fn text(&self, name: &str, text: &mut String) {
        if let Some(value) = self.get(name) {
            *text = value;
        }
    }

    /// Sets `switch` if the variable is set.
    pub fn switch(&self, name: &str, switch: &mut bool) -> Result<(), String> {
        // KubeRay silently ignores 0 and 1, so reading them either way would surprise someone.
        if let Some(value) = self.get(name) {
            *switch = value.to_lowercase().parse().map_err(|_| format!("{name} is {value:?}; write true or false"))?;
        }
        Ok(())
    }

    /// Sets `seconds` if the variable is set.
    pub fn seconds<N: FromStr>(&self, name: &str, seconds: &mut N) -> Result<(), String> {
        if let Some(value) = self.get(name) {
            *seconds = value.parse().map_err(|_| format!("{name} is {value:?}; write whole seconds"))?;
        }
        Ok(())
    }

    fn get(&self, name: &str) -> Option<String> {
        self.0(name).filter(|value| !value.is_empty())
    }
}
