//! Reading the API server's refusals.

use weir_api::ObjectId;
use weir_cluster::Error;

/// How built-in validation, and CRDs that follow its wording, refuse a change to a fixed field.
const IMMUTABLE: [&str; 7] = [
    "is immutable",
    "are immutable",
    "immutable field",
    "may not change",
    "cannot change",
    "cannot be changed",
    "updates to ",
];

/// Whether the object could only get this state by being made anew. Flux takes any 409 or 422 for
/// that, and so destroys an object over a typing error.
pub(crate) fn is_immutable(error: &Error) -> bool {
    error.refusal().is_some_and(|refusal| {
        let message = refusal.message.to_lowercase();
        let by_validation = refusal.code == 422 || message.starts_with("admission webhook");
        by_validation && IMMUTABLE.iter().any(|phrase| message.contains(phrase))
    })
}

/// Whether the object itself is at fault, so that no other object's arrival can help.
pub(crate) fn is_invalid(error: &Error) -> bool {
    error.refusal().is_some_and(|refusal| {
        let by_schema = refusal.message.contains("failed to create typed patch object");
        (refusal.code == 422 || by_schema) && !refusal.message.contains("denied")
    })
}

pub(crate) fn is_namespace_terminating(error: &Error) -> bool {
    error.refusal().is_some_and(|refusal| {
        refusal.causes().iter().any(|cause| cause.reason == "NamespaceTerminating")
    })
}

/// The error in words. The server quotes values that it refuses, so for a Secret only the fields
/// and the kinds of fault are told.
pub(crate) fn explain(id: &ObjectId, error: &Error) -> String {
    let Some(refusal) = error.refusal().filter(|_| id.is("", "Secret")) else {
        return error.to_string();
    };
    if refusal.code == 404
        || (refusal.code == 403
            && refusal.message.contains(" cannot ")
            && refusal.message.contains("User \""))
    {
        return error.to_string();
    }
    let fields: Vec<String> =
        refusal.causes().iter().map(|cause| format!("{}: {}", cause.field, cause.reason)).collect();
    let why = match refusal.code {
        _ if is_immutable(error) => {
            format!("an immutable field would change ({})", fields.join(", "))
        }
        _ if !fields.is_empty() => fields.join(", "),
        _ if refusal.message.starts_with("admission webhook") => {
            refusal.message.split(':').next().unwrap_or_default().into()
        }
        _ if refusal.message.contains("base64") => "a value under data is not base64".into(),
        _ if refusal.message.contains("expected string") => {
            "a value is not a string; quote it".into()
        }
        code => format!("status {code} {}", refusal.reason),
    };
    format!("refused: {why} (the server's words are withheld, as they may quote the Secret)")
}
