//! Checks that RayJobs and RayServices share, as both name their clusters and embed those clusters' spec.

use super::{Invalid, refuse_if};
use crate::cluster::ClusterSpec;
use crate::limits::Limits;
use crate::shared::Shared;
use crate::{StringMap, keys, names};

pub(super) fn short_name(name: &str, most: usize) -> Result<(), Invalid> {
    let fix = format!("use at most {most} lower-case letters, digits and dashes, starting with a letter");
    let is_unusable = name.len() > most || !names::is_dns_1035_label(name);
    refuse_if(is_unusable, "metadata.name", &format!("cannot be used in Service names; {fix}"))
}

/// Checks the spec that is the `field` of an object of this `kind`, whose labels and annotations the cluster gets.
pub(super) fn embedded_cluster(
    spec: &Shared<ClusterSpec>,
    field: &str,
    kind: &str,
    labels: &StringMap,
    annotations: &StringMap,
    limits: Limits,
) -> Result<ClusterSpec, Invalid> {
    let cluster = spec.view().map_err(|error| Invalid::new(field, format!("cannot be read: {error}")))?;
    let mut labels = labels.clone();
    labels.insert(keys::ORIGIN_KIND.into(), kind.into());
    let checked = limits.cluster(&cluster).and_then(|()| super::cluster(&cluster, &labels, annotations).map(drop));
    checked.map_err(|invalid| invalid.spec_at(field))?;
    refuse_if(
        cluster.auth_options.as_ref().is_some_and(|auth| auth.kubernetes_tokens),
        format_args!("{field}.authOptions.enableK8sTokenAuth"),
        &format!("is not supported in a {kind}; remove it"),
    )?;
    Ok(cluster)
}
