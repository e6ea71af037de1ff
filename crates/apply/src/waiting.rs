//! Waiting for objects to be healthy. A wait is a string of short passes, each woken by a change.

use std::time::Duration;

use tokio::time::Instant;
use weir_api::Spec;
use weir_reconcile::{Interest, Pass};

use crate::{Awaited, Job, Ledger, summarize};

/// For objects that no watch tells of, the pause between looks grows from the one to the other.
const FIRST_POLL: Duration = Duration::from_millis(200);
const POLL: Duration = Duration::from_secs(5);
/// A wait that has lasted this long names the Pods that it waits for, and looks at them as often.
const LOOK_AT_PODS: Duration = Duration::from_secs(10);

pub struct Wait<'a> {
    pub objects: &'a [Awaited],
    /// A line for each further object that cannot even be looked for.
    pub unfindable: Vec<String>,
    pub since: Instant,
    /// A failed object ends the wait before the job's timeout.
    pub fail_fast: bool,
}

pub enum Verdict {
    Healthy,
    /// How the wait ended, and for which objects.
    Over(String),
    Waiting {
        message: String,
        until: Instant,
    },
}

impl Wait<'_> {
    pub async fn look<S: Spec>(
        self,
        pass: &mut Pass<S>,
        job: &Job<'_>,
        ledger: &mut Ledger,
    ) -> Verdict {
        let Self { objects, unfindable: mut lines, since, fail_fast } = self;
        objects.iter().for_each(|object| pass.follow(&object.id, Interest::Hint));
        let mut unready = job.unready(objects, ledger).await;
        objects.iter().for_each(|object| pass.unfollow(&object.id));
        unready.iter().for_each(|object| pass.follow(&object.id, Interest::Hint));
        if unready.is_empty() && lines.is_empty() {
            return Verdict::Healthy;
        }
        let (now, deadline) = (Instant::now(), since + job.timeout);
        let failed = fail_fast && unready.iter().any(|object| object.failed);
        if failed || now >= deadline || now >= since + LOOK_AT_PODS {
            job.name_pods(&mut unready).await;
        }
        let unwatched = !lines.is_empty() || unready.iter().any(|object| object.unwatched);
        if lines.is_empty() && unready.iter().all(|object| object.unseen) {
            pass.expect_a_short_wait();
        }
        lines.extend(unready.iter().map(ToString::to_string));
        let list = summarize(lines);
        if failed {
            return Verdict::Over(format!("failed: {list}"));
        }
        if now >= deadline {
            return Verdict::Over(format!(
                "timed out after {}: {list}",
                weir_api::Duration(job.timeout)
            ));
        }
        let until = if unwatched { next_poll(since) } else { now + LOOK_AT_PODS };
        Verdict::Waiting { message: format!("waiting for {list}"), until: until.min(deadline) }
    }
}

/// When to look again at something that has been awaited since then, and that no watch tells of.
pub fn next_poll(since: Instant) -> Instant {
    Instant::now() + (since.elapsed() / 2).clamp(FIRST_POLL, POLL)
}
