//! What verifying a signature is for every kind: the condition, and not doing it twice.

use std::fmt::Display;

use weir_api::{LocalReference, Spec, Status, Truth};
use weir_reconcile::{Halt, Pass, Severity};

use crate::keys::Keys;

const CONDITION: &str = "SourceVerified";
pub(crate) const FAILED: &str = "VerificationError";

/// Why content may be published, as the condition's message.
#[derive(Clone)]
pub(crate) enum Verdict {
    Verified(String),
    /// The user's own policy lets it pass unverified.
    Waived(String),
}

/// The last check that passed. `Subject` holds the content's id and all that it was judged by.
/// It is not in the status, so a restart verifies everything afresh.
pub(crate) struct Passed<Subject>(Option<Box<(Subject, Verdict)>>);

impl<Subject> Default for Passed<Subject> {
    fn default() -> Self {
        Self(None)
    }
}

impl<Subject: PartialEq> Passed<Subject> {
    pub fn recall<S: Spec>(&self, pass: &Pass<S>, subject: &Subject) -> Option<Verdict> {
        let known = self.0.as_deref().filter(|(known, _)| known == subject && !pass.is_requested);
        known.map(|(_, verdict)| verdict.clone())
    }

    /// Records the outcome here and in the status, and passes a failure on.
    pub fn settle<S: Spec>(
        &mut self,
        pass: &mut Pass<S>,
        subject: Subject,
        outcome: Result<Verdict, Halt>,
    ) -> Result<(), Halt> {
        self.0 = None;
        let verdict = outcome.map_err(|halt| refuse(pass, halt))?;
        let (truth, reason, message) = match &verdict {
            Verdict::Verified(message) => (Truth::True, "Succeeded", message),
            Verdict::Waived(message) => (Truth::Unknown, "VerificationWaived", message),
        };
        if pass.set_condition(CONDITION, truth, reason, message) && truth != Truth::True {
            pass.event(Severity::Warning, reason, message);
        }
        self.0 = Some(Box::new((subject, verdict)));
        Ok(())
    }

    /// For a source that does not ask for verification.
    pub fn clear<S: Spec>(&mut self, pass: &mut Pass<S>) {
        self.0 = None;
        pass.remove_condition(CONDITION);
    }
}

pub(crate) fn refuse<S: Spec>(pass: &mut Pass<S>, halt: Halt) -> Halt {
    let (reason, message) = halt.explain();
    pass.set_condition(CONDITION, Truth::False, reason, message);
    halt
}

/// Whether this halt is one that [`refuse`] has reported.
pub(crate) fn is_refusal<S: Spec>(pass: &Pass<S>, halt: &Halt) -> bool {
    let condition = pass.status.common().conditions.get(CONDITION);
    condition.is_some_and(|found| found.status == Truth::False && found.reason == halt.explain().0)
}

/// Reads a Secret to verify with. Without it nothing can be verified.
pub(crate) async fn keys<'a, S: Spec>(
    pass: &mut Pass<S>,
    field: &str,
    reference: &'a Option<LocalReference>,
) -> Result<Option<Keys<'a>>, Halt> {
    let read = Keys::read(pass, field, reference).await;
    read.map_err(|halt| refuse(pass, halt.with_reason(FAILED)))
}

/// For keys or a policy that cannot be used until they are edited.
pub(crate) fn unusable(field: &str, why: impl Display) -> Halt {
    Halt::blocked(FAILED, format!("{field}: {why}"))
}
