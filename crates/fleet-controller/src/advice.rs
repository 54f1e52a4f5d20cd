//! Warnings about a template that is valid, and will disappoint.

use ray_api::pod::Container;
use reconcile_kit::Event;

use crate::revisions::Revisions;

const MODEL_LABEL: &str = "model.aibrix.ai/name";
const ENGINES: [&str; 2] = ["vllm", "sglang"];

/// The injected probes pass once Ray is up, which can be half an hour before the model is.
pub(crate) fn unprobed_engine(revisions: &Revisions<'_>) -> Option<Event> {
    if revisions.spec.serving.as_ref().is_some_and(|serving| serving.metrics_port.is_some()) {
        return None;
    }
    let head = revisions.spec.template.spec.as_ref()?.view().ok()?.head_group_spec.template.view().ok()?;
    let runs_engine = |container: &Container| {
        let mut words = container.command.iter().chain(&container.args).chain([&container.image]);
        words.any(|word| ENGINES.iter().any(|engine| word.contains(engine)))
    };
    let labelled =
        [&head.metadata.labels, &revisions.fleet.labels].iter().any(|labels| labels.contains_key(MODEL_LABEL));
    let containers = &head.spec.containers;
    let probed =
        containers.iter().any(|container| container.startup_probe.is_some() || container.readiness_probe.is_some());
    let note = "The head serves a model and has no probe of its own, so a cluster counts as available before the model \
                has loaded; set spec.serving.metricsPort, or add a startupProbe and a readinessProbe to \
                spec.template.spec.headGroupSpec.template";
    ((labelled || containers.iter().any(runs_engine)) && !probed).then(|| Event::warning("NoServingProbe", note))
}
