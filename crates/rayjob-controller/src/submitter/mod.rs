//! Builds what submits a job to Ray: a Job's pod, a container in the head, or the body of a request.

mod script;

use ray_api::job::{JobSpec, SUBMITTER_CONTAINER};
use ray_api::pod::{Container, EnvVar, PodTemplate, Resources};
use ray_api::quantity::Quantity;
use ray_kit::auth;
use serde_json::{Value, json};

pub(crate) use self::script::Flow;

/// Where a submitter sends the job.
pub(crate) struct Destination<'a> {
    /// The dashboard's host and port, as the submitter reaches it.
    pub(crate) address: &'a str,
    /// The same as the RayJob's status has it. A sidecar is made before that is known.
    pub(crate) dashboard_url: &'a str,
    pub(crate) job_id: &'a str,
    pub(crate) token_secret: Option<String>,
    pub(crate) flow: Flow<'a>,
    pub(crate) login_shell: bool,
}

/// The user's template, or else one with [`default_container`].
pub(crate) fn template(spec: &JobSpec, head_image: &str) -> PodTemplate {
    if let Some(Ok(template)) = spec.submitter_pod_template.as_ref().map(|template| template.view()) {
        return template;
    }
    let mut template = PodTemplate::default();
    template.spec.containers.push(default_container(head_image));
    template.spec.restart_policy = "Never".into();
    template
}

/// Kueue reserves exactly these resources for it.
pub(crate) fn default_container(head_image: &str) -> Container {
    let amounts = |cpu: &str, memory: &str| {
        [("cpu".into(), Quantity(cpu.into())), ("memory".into(), Quantity(memory.into()))].into()
    };
    let resources =
        Resources { requests: amounts("500m", "200Mi"), limits: amounts("1", "1Gi"), ..Resources::default() };
    Container { name: SUBMITTER_CONTAINER.into(), image: head_image.into(), resources, ..Container::default() }
}

/// Gives a container the script, unless it has a command, and the variables that any submitter needs.
pub(crate) fn configure(container: &mut Container, spec: &JobSpec, to: &Destination<'_>) {
    if container.command.is_empty() {
        container.command = ["/bin/bash", if to.login_shell { "-cel" } else { "-ce" }, "--"].map(Into::into).into();
        container.args = vec![script::write(spec, to.address, to.flow)];
    }
    container.env.extend([
        EnvVar::new("PYTHONUNBUFFERED", "1"),
        EnvVar::new("RAY_DASHBOARD_ADDRESS", to.dashboard_url),
        EnvVar::new(script::ID_VARIABLE, script::literal_for_kubelet(to.job_id)),
    ]);
    for variable in to.token_secret.iter().flat_map(|secret| auth::variables(secret)) {
        if container.variable(&variable.name).is_none() {
            container.env.push(variable);
        }
    }
}

/// The body that submits the job in HTTPMode.
pub(crate) fn request(spec: &JobSpec, job_id: &str) -> Value {
    let mut request = json!({"entrypoint": spec.entrypoint, "submission_id": job_id});
    if let Ok(Some(runtime_env)) = spec.runtime_env() {
        request["runtime_env"] = runtime_env;
    }
    if !spec.metadata.is_empty() {
        request["metadata"] = json!(spec.metadata);
    }
    for (field, amount) in
        [("entrypoint_num_cpus", spec.entrypoint_num_cpus), ("entrypoint_num_gpus", spec.entrypoint_num_gpus)]
    {
        if amount > 0.0 {
            request[field] = amount.into();
        }
    }
    if let Ok(Some(resources)) = spec.resources() {
        request["entrypoint_resources"] = json!(resources);
    }
    request
}
