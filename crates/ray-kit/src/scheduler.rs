//! The batch schedulers that KubeRay knows.

use clap::ValueEnum;

/// A scheduler that places gangs.
#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
pub enum Scheduler {
    /// Volcano
    Volcano,
    /// Apache YuniKorn
    #[value(name = "yunikorn")]
    YuniKorn,
    /// NVIDIA's KAI Scheduler
    #[value(name = "kai-scheduler")]
    Kai,
    /// Coscheduling, from scheduler-plugins
    #[value(name = "scheduler-plugins")]
    Plugins,
}

impl Scheduler {
    /// Reads `--batch-scheduler` together with the older `--enable-batch-scheduler`.
    pub fn choose(name: &str, volcano: bool) -> Result<Option<Self>, String> {
        match (name, volcano) {
            ("", volcano) => Ok(volcano.then_some(Self::Volcano)),
            (_, true) => {
                Err("--enable-batch-scheduler means volcano, and excludes --batch-scheduler; remove it".into())
            }
            (name, false) => Self::from_str(name, false).map(Some).map_err(|_| {
                format!(
                    "--batch-scheduler: {name:?} is unknown; use volcano, yunikorn, kai-scheduler or scheduler-plugins"
                )
            }),
        }
    }
}
