//! Putting what the apply engine found into events and conditions.

use weir_api::Spec;
use weir_reconcile::{Pass, Severity};

use crate::{Report, summarize};

pub const DRIFTED: &str = "Drifted";
pub const UNDONE_LATER: &str = "This is undone at the next interval; suspend to keep it.";

/// `remedy` says what becomes of the drift that stands.
pub fn tell_drift<S: Spec>(pass: &mut Pass<S>, report: &Report, remedy: &str) {
    if !report.undone.is_empty() {
        pass.event(Severity::Warning, "DriftCorrected", &summarize(&report.undone));
    }
    let drift =
        (!report.drifts.is_empty()).then(|| format!("{}\n{remedy}", summarize(&report.drifts)));
    pass.report(DRIFTED, "DriftDetected", drift);
    report.again.into_iter().for_each(|time| pass.again_at(time));
}

pub fn tell_undeclared<S: Spec>(pass: &Pass<S>, report: &Report) {
    if !report.undeclared.is_empty() {
        let fields = summarize(&report.undeclared);
        let message =
            format!("the cluster does not know these fields, so they were left out:\n{fields}");
        pass.event(Severity::Warning, "UnknownFields", &message);
    }
}
