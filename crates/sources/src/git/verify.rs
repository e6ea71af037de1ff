//! A GitRepository's `spec.verify`.

use std::sync::Arc;

use jiff::Timestamp;
use weir_api::git::{GitVerification, VerificationMode};
use weir_fetch::git::{Checkout, Resolved};
use weir_reconcile::{Entries, Halt};
use weir_signature::Error;
use weir_signature::git::Authors;

use super::Pass;
use crate::verify::{self, Verdict};

const KEYS: &str = "spec.verify.secretRef";

/// What must be signed, and by whom.
#[derive(PartialEq)]
pub(super) struct Subject {
    resolved: Resolved,
    mode: VerificationMode,
    keys: Arc<Entries>,
}

impl Subject {
    pub async fn new(
        pass: &mut Pass,
        wanted: &GitVerification,
        resolved: &Resolved,
    ) -> Result<Self, Halt> {
        let reference = Some(wanted.secret_ref.clone());
        let keys = verify::keys(pass, KEYS, &reference).await?.map(|keys| keys.entries);
        let mode = wanted.mode.unwrap_or(VerificationMode::Head);
        Ok(Self { resolved: resolved.clone(), mode, keys: keys.unwrap_or_default() })
    }

    /// As `status.sourceVerificationMode` spells it.
    pub fn mode(&self) -> &'static str {
        match self.mode {
            VerificationMode::Head | VerificationMode::LowerCaseHead => "HEAD",
            VerificationMode::Tag => "Tag",
            VerificationMode::TagAndHead => "TagAndHEAD",
        }
    }

    /// The checkout's objects were found by the hashes of their content, as its files were.
    pub fn check(&self, checkout: &Checkout) -> Result<Verdict, Halt> {
        let authors = Authors::new(&self.keys).map_err(|error| verify::unusable(KEYS, error))?;
        let (commit, now) = (self.resolved.commit.to_string(), Timestamp::now());
        let mut verified = Vec::new();
        let mut note = |reason, what: String, outcome: Result<String, Error>| {
            let key = outcome
                .map_err(|why| Halt::retry(reason, format!("cannot verify {what}: {why}")))?;
            verified.push(format!("{what} with key '{key}'"));
            Ok::<_, Halt>(())
        };
        if matches!(self.mode, VerificationMode::Tag | VerificationMode::TagAndHead) {
            let tag = self.resolved.tag.as_ref().ok_or_else(|| {
                let message =
                    format!("spec.verify.mode is {}, but spec.ref names no tag", self.mode());
                Halt::stalled("InvalidVerificationMode", message)
            })?;
            let object = checkout.tag.as_ref().ok_or(Error::Unsigned);
            let outcome =
                object.and_then(|object| authors.verify_tag(object, &tag.name, &commit, now));
            let is_unsigned = outcome == Err(Error::Unsigned);
            let reason = if is_unsigned { "InvalidGitObject" } else { "InvalidTagSignature" };
            note(reason, format!("tag '{}'", tag.name), outcome)?;
        }
        if self.mode != VerificationMode::Tag {
            let outcome = authors.verify_commit(&checkout.commit, now);
            note("InvalidCommitSignature", format!("commit '{commit}'"), outcome)?;
        }
        Ok(Verdict::Verified(format!("verified signature of {}", verified.join(" and "))))
    }
}
