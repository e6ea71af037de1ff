//! A limit on concurrent work that namespaces share in turn.

use std::collections::{HashMap, VecDeque};
use std::sync::Arc;

use parking_lot::Mutex;
use tokio::sync::oneshot;

/// A semaphore whose waiters queue in lanes. A freed permit goes to the next lane in turn, so a
/// lane with a thousand waiters delays another by one turn.
#[derive(Debug, Clone)]
pub struct Permits(Arc<Mutex<State>>);

#[derive(Debug, Default)]
struct State {
    free: usize,
    turns: VecDeque<String>,
    lanes: HashMap<String, VecDeque<oneshot::Sender<Permit>>>,
}

/// Given back when dropped.
#[derive(Debug)]
pub struct Permit(Option<Permits>);

impl Permits {
    pub fn new(count: usize) -> Self {
        Self(Arc::new(Mutex::new(State { free: count.max(1), ..State::default() })))
    }

    pub async fn acquire(&self, lane: &str) -> Permit {
        let granted = {
            let state = &mut *self.0.lock();
            if state.free > 0 {
                state.free -= 1;
                return Permit(Some(self.clone()));
            }
            let (sender, granted) = oneshot::channel();
            let waiters = state.lanes.entry(lane.to_owned()).or_default();
            if waiters.is_empty() {
                state.turns.push_back(lane.to_owned());
            }
            waiters.push_back(sender);
            granted
        };
        granted.await.expect("a waiter is only removed to be granted its permit")
    }

    fn next_waiter_or_free(&self) -> Option<oneshot::Sender<Permit>> {
        let state = &mut *self.0.lock();
        let Some(lane) = state.turns.pop_front() else {
            state.free += 1;
            return None;
        };
        let mut waiters = state.lanes.remove(&lane)?;
        let next = waiters.pop_front();
        if !waiters.is_empty() {
            state.turns.push_back(lane.clone());
            state.lanes.insert(lane, waiters);
        }
        next
    }
}

impl Drop for Permit {
    fn drop(&mut self) {
        let Some(permits) = self.0.take() else { return };
        while let Some(waiter) = permits.next_waiter_or_free() {
            match waiter.send(Self(Some(permits.clone()))) {
                Ok(()) => return,
                // That waiter gave up. Its permit must not be given back a second time.
                Err(mut unwanted) => unwanted.0 = None,
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn a_busy_lane_delays_another_by_one_turn_and_a_cancelled_waiter_loses_no_permit() {
        let permits = Permits::new(1);
        let held = permits.acquire("busy").await;
        let order = Arc::new(Mutex::new(Vec::new()));
        let mut tasks = Vec::new();
        for lane in ["gone", "busy", "busy", "busy", "calm"] {
            let (permits, order) = (permits.clone(), order.clone());
            tasks.push(tokio::spawn(async move {
                let _permit = permits.acquire(lane).await;
                order.lock().push(lane);
            }));
            tokio::task::yield_now().await;
        }
        let gone = tasks.remove(0);
        gone.abort();
        assert!(gone.await.is_err());
        drop(held);
        for task in tasks {
            task.await.unwrap();
        }
        assert_eq!(*order.lock(), ["busy", "calm", "busy", "busy"]);
        assert_eq!(permits.0.lock().free, 1);
    }
}
