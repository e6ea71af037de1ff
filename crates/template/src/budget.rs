//! The limits on one render. Values count their own bytes as they come and go, so the meter
//! belongs to the thread, as they do.

use std::cell::Cell;
use std::marker::PhantomData;

use crate::{Cause, Result, value};

/// How deep values, blocks, parentheses and calls of templates may each nest.
pub const MAX_DEPTH: usize = 1_000;
/// How deep blocks, parentheses and calls may nest together.
const MAX_NESTING: usize = 20 * MAX_DEPTH;
/// The stack that a function may need for a value as deep as [`MAX_DEPTH`].
const STACK_RESERVE: usize = 4 << 20;
/// Handling this much text counts as one step.
const BYTES_PER_STEP: usize = 64;

/// How much a render may take.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Limits {
    /// An action, a call or a visit to a value is a step. Long texts and costly functions take many.
    pub steps: u64,
    /// The output so far, and the values that exist at one time.
    pub bytes: usize,
}

/// Proof that limits are in force.
pub struct Scope(PhantomData<*const ()>);

struct Meter {
    limits: Cell<Limits>,
    steps: Cell<u64>,
    bytes: Cell<usize>,
    nesting: Cell<usize>,
}

const UNLIMITED: Limits = Limits { steps: u64::MAX, bytes: usize::MAX };

thread_local! {
    static METER: Meter = const {
        Meter {
            limits: Cell::new(UNLIMITED),
            steps: Cell::new(0),
            bytes: Cell::new(0),
            nesting: Cell::new(0),
        }
    };
}

impl Default for Limits {
    fn default() -> Self {
        Self { steps: 50_000_000, bytes: 256 << 20 }
    }
}

impl Limits {
    /// Runs `work` within these limits. Maps that it made are useless afterwards: those that could
    /// contain themselves are emptied, so that they are freed.
    pub fn enforce<T>(self, work: impl FnOnce(&Scope) -> T) -> T {
        METER.with(|meter| {
            meter.limits.set(self);
            meter.steps.set(0);
            meter.bytes.set(0);
            meter.nesting.set(0);
        });
        let scope = Scope(PhantomData);
        stacker::maybe_grow(STACK_RESERVE + (1 << 20), 4 * STACK_RESERVE, || work(&scope))
    }
}

impl Drop for Scope {
    fn drop(&mut self) {
        value::break_cycles();
        METER.with(|meter| meter.limits.set(UNLIMITED));
    }
}

/// Counts steps, and fails if either limit has been passed.
pub fn spend(steps: usize) -> Result<()> {
    METER.with(|meter| {
        meter.steps.set(meter.steps.get().saturating_add(steps as u64));
        let limits = meter.limits.get();
        if meter.steps.get() > limits.steps {
            Err(Cause::TooManySteps(limits.steps).into())
        } else if meter.bytes.get() > limits.bytes {
            Err(Cause::TooLarge(limits.bytes).into())
        } else {
            Ok(())
        }
    })
}

/// Counts the steps that reading this much text takes.
pub(crate) fn scan(bytes: usize) -> Result<()> {
    spend(bytes / BYTES_PER_STEP)
}

/// Fails unless this much more would fit.
pub(crate) fn room(bytes: usize) -> Result<()> {
    METER.with(|meter| match meter.limits.get().bytes {
        limit if meter.bytes.get().saturating_add(bytes) > limit => {
            Err(Cause::TooLarge(limit).into())
        }
        _ => Ok(()),
    })
}

/// Fails unless this many more small values would fit.
pub(crate) fn room_for_items(count: usize) -> Result<()> {
    room(count.saturating_mul(64))
}

/// Counts memory that was taken, and the work of filling it. The next step checks both.
pub(crate) fn hold(bytes: usize) {
    METER.with(|meter| {
        meter.bytes.set(meter.bytes.get().saturating_add(bytes));
        meter.steps.set(meter.steps.get().saturating_add((bytes / BYTES_PER_STEP) as u64));
    });
}

pub(crate) fn release(bytes: usize) {
    METER.with(|meter| meter.bytes.set(meter.bytes.get().saturating_sub(bytes)));
}

/// Counts a visit to a value that lies `depth` deep, and gives the depth of its children.
pub fn descend(depth: usize) -> Result<usize> {
    if depth > MAX_DEPTH {
        return Err(Cause::TooDeep { what: "values", limit: MAX_DEPTH }.into());
    }
    spend(1).map(|()| depth + 1)
}

/// Runs one more level of a template, on more stack if need be.
pub(crate) fn nested<T>(work: impl FnOnce() -> Result<T>) -> Result<T> {
    let nesting = METER.with(|meter| meter.nesting.replace(meter.nesting.get() + 1));
    let result = match nesting {
        MAX_NESTING.. => Err(Cause::TooDeep { what: "actions", limit: MAX_NESTING }.into()),
        _ => stacker::maybe_grow(STACK_RESERVE, 4 * STACK_RESERVE, work),
    };
    METER.with(|meter| meter.nesting.set(nesting));
    result
}
