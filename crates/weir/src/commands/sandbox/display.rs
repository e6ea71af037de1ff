//! What the sandbox prints.

use std::collections::{BTreeMap, BTreeSet};

use weir_api::ObjectId;

use super::skipped::{Listing, Reason};
use super::survey::{Report, State, Survey};

/// Each object that nothing else applied, with what it applied beneath it.
pub fn tree(survey: &Survey) -> String {
    let owned: BTreeSet<_> = survey.values().flat_map(|report| &report.inventory).collect();
    let mut roots: Vec<_> = survey.iter().collect();
    // Sources come first. Owned objects are left over only if they own one another.
    roots.sort_by_key(|(id, report)| (owned.contains(id), !report.inventory.is_empty()));
    let mut printer = Printer { survey, shown: BTreeSet::new(), text: String::new() };
    for (id, _) in roots {
        if !printer.shown.contains(id) {
            printer.branch(id, "", "");
        }
    }
    printer.text
}

struct Printer<'a> {
    survey: &'a Survey,
    shown: BTreeSet<&'a ObjectId>,
    text: String,
}

impl<'a> Printer<'a> {
    fn branch(&mut self, id: &'a ObjectId, lead: &str, indent: &str) {
        let Some(report) = self.survey.get(id) else {
            return self.text.push_str(&format!("{lead}{id}\n"));
        };
        self.text.push_str(&format!("{lead}{id}  {:?}\n", report.state));
        if !self.shown.insert(id) {
            return;
        }
        for (index, child) in report.inventory.iter().enumerate() {
            let is_last = index + 1 == report.inventory.len();
            let (twig, stem) = if is_last { ("└─ ", "   ") } else { ("├─ ", "│  ") };
            self.branch(child, &format!("{indent}{twig}"), &format!("{indent}{stem}"));
        }
    }
}

/// An object's state, and the reason for it if there is one to give.
pub fn status(id: &ObjectId, Report { state, message, .. }: &Report) -> String {
    let state = match state {
        State::Ready => "is Ready",
        State::Suspended => "is suspended",
        State::Working => "is still at work",
        State::Waiting => "is waiting",
        State::Failed => "failed",
    };
    let separator = if message.is_empty() { "" } else { ": " };
    format!("{id} {state}{separator}{}", message.trim_end().replace('\n', "\n    "))
}

/// Why the sync is not a success, with the likeliest causes last.
pub fn causes(survey: &Survey, skipped: &Listing) -> Option<String> {
    let mut unready: Vec<_> = survey.iter().filter(|(_, report)| !report.state.is_fine()).collect();
    unready.sort_by_key(|(_, report)| (report.state != State::Waiting, report.state));
    let not_served = skipped.get(&Reason::NotServed).map(|ids| {
        format!("Weir does not serve these kinds yet, so did not apply: {}", tally(ids))
    });
    let causes = unready.into_iter().map(|(id, report)| status(id, report)).chain(not_served);
    let lines: String = causes.map(|cause| format!("\n  {cause}")).collect();
    (!lines.is_empty()).then(|| format!("not everything became Ready{lines}"))
}

pub fn skipped(listing: &Listing) -> String {
    let section = |(reason, ids): (&Reason, &BTreeSet<ObjectId>)| {
        let lines: String = ids.iter().map(|id| format!("  {id}\n")).collect();
        format!("\n{}:\n{lines}", reason.heading())
    };
    listing.iter().map(section).collect()
}

/// Such as `2 HelmRelease, 1 HelmRepository`.
fn tally(ids: &BTreeSet<ObjectId>) -> String {
    let mut counts = BTreeMap::<&str, usize>::new();
    ids.iter().for_each(|id| *counts.entry(&id.kind).or_default() += 1);
    let counts: Vec<String> =
        counts.iter().map(|(kind, count)| format!("{count} {kind}")).collect();
    counts.join(", ")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn owners_of_one_another_are_shown_once() {
        let id = |name| ObjectId::new("", "K", "", name);
        let owns = |name| Report {
            state: State::Ready,
            message: String::new(),
            inventory: vec![id(name)],
        };
        let survey = Survey::from([(id("a"), owns("b")), (id("b"), owns("a"))]);
        assert_eq!(tree(&survey), "K/a  Ready\n└─ K/b  Ready\n   └─ K/a  Ready\n");
    }
}
