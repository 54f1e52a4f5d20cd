//! Creates the RayJobs of each RayCronJob.
//!
//! A RayJob is named after its time, so the API server refuses a second one for the same time.

use jiff::Timestamp;
use ray_api::cron_job::{CRON_JOB_NAME, CronJobSpec, CronJobStatus, SCHEDULED_TIMESTAMP};
use ray_api::limits::Limits;
use ray_api::{RayCronJob, StringMap, validate, warnings};
use reconcile_kit::{Action, Cache, Context, Controller, Event, Failure, Kind, NewObject, Object, Plan, Projection};
use reconcile_kit::{RawObject, Reasons, Source, Step, Watch, conditions};
use serde_json::json;

use crate::model::RayJob;

/// A RayCronJob.
#[derive(Debug)]
pub struct CronJob {
    /// The spec, or why it cannot be read.
    spec: Result<CronJobSpec, String>,
    status: CronJobStatus,
}

impl Projection for CronJob {
    const SOURCE: Source = Kind::of::<RayCronJob>().all();

    fn project(raw: RawObject) -> Self {
        Self { spec: raw.spec(), status: raw.status() }
    }
}

/// The decisions for RayCronJobs.
#[derive(Default)]
pub struct CronJobController {
    /// How large a cluster may be.
    pub limits: Limits,
}

impl Controller for CronJobController {
    type Primary = CronJob;
    type Status = CronJobStatus;

    fn watches(&self) -> Vec<Watch> {
        Vec::new()
    }

    fn plan(&self, cron: &Object<CronJob>, _: &Cache, context: &mut Context) -> Plan<CronJobStatus> {
        let mut plan = Plan::default();
        if !cron.meta.is_terminating()
            && let Err(problem) = self.create_if_due(cron, context.now, &mut plan)
        {
            plan.notices.push(Event::warning("InvalidRayCronJobSpec", problem));
        }
        plan
    }

    fn finalize_status(
        &self,
        _: &Object<CronJob>,
        planned: CronJobStatus,
        failures: &[Failure],
        _: Timestamp,
    ) -> Option<CronJobStatus> {
        // The time stays due until its RayJob exists.
        if failures.is_empty() { Some(planned) } else { None }
    }
}

impl CronJobController {
    fn create_if_due(
        &self,
        cron: &Object<CronJob>,
        now: Timestamp,
        plan: &mut Plan<CronJobStatus>,
    ) -> Result<(), String> {
        let spec = cron.spec.as_ref()?;
        validate::cron_job_name(&cron.meta.name).map_err(|invalid| invalid.to_string())?;
        let (schedule, template) = validate::cron_job(spec, self.limits).map_err(|invalid| invalid.to_string())?;
        plan.notices.extend(warnings::cron_job(&template).iter().map(|it| Event::warning(it.reason, it.to_string())));
        if spec.suspend {
            plan.notices.push(Event::normal("SuspendedRayCronJob", "No RayJob is created while spec.suspend is set"));
            return Ok(());
        }
        let last = cron.status.last_schedule_time.as_ref().map_or(cron.meta.created, |time| time.0);
        let due = schedule.latest_due(last, now);
        if let Some(due) = due {
            let create = Action::Ensure(job_for(&cron.meta.name, spec, due));
            plan.push(Step::new(Reasons::new("CreatedRayJob", "FailedToCreateRayJob"), [create]));
            plan.status = Some(CronJobStatus { last_schedule_time: Some(conditions::time(due)) });
        }
        if let Some(next) = schedule.next_after(due.unwrap_or(last)) {
            plan.wake_at(next);
        }
        Ok(())
    }
}

fn job_for(cron: &str, spec: &CronJobSpec, time: Timestamp) -> NewObject {
    let name = format!("{cron}-{}", time.as_second() / 60);
    let labels = StringMap::from([(CRON_JOB_NAME.into(), cron.into())]);
    let annotations = StringMap::from([(SCHEDULED_TIMESTAMP.into(), format!("{time:.0}"))]);
    NewObject { annotations, ..NewObject::new(RayJob::SOURCE, name, labels, json!({"spec": spec.job_template})) }
}
