//! Who is woken when an object changes.

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use parking_lot::Mutex;
use tokio::sync::Notify;
use weir_api::ObjectId;

/// What a change to a followed object means to its follower.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Interest {
    /// Something that the result is made from: act at once, and trust nothing read earlier.
    Input,
    /// Something worth another look. A stream of hints is slowed down.
    Hint,
}

/// Wakes the task of one object. A ring during a pass causes another.
#[derive(Debug, Default)]
pub(crate) struct Alarm {
    pub notify: Notify,
    input_changed: AtomicBool,
}

impl Alarm {
    pub fn ring(&self, interest: Interest) {
        self.input_changed.fetch_or(interest == Interest::Input, Ordering::SeqCst);
        self.notify.notify_one();
    }

    pub fn input_changed(&self) -> bool {
        self.input_changed.load(Ordering::SeqCst)
    }

    pub fn take_input_changed(&self) -> bool {
        self.input_changed.swap(false, Ordering::SeqCst)
    }
}

/// Followers by the address of their alarm.
type Followers = HashMap<usize, (Arc<Alarm>, Interest)>;

#[derive(Debug, Default)]
pub struct Hub {
    followers: Mutex<HashMap<ObjectId, Followers>>,
    /// The alarm of each object that has a task.
    pub(crate) alarms: Mutex<HashMap<ObjectId, Arc<Alarm>>>,
}

impl Hub {
    /// Wakes those that follow this object.
    pub fn changed(&self, id: &ObjectId) {
        self.followers.lock().get(id).into_iter().for_each(ring_all);
    }

    /// Wakes those that follow any object of this kind.
    pub fn kind_changed(&self, group: &str, kind: &str) {
        self.followers
            .lock()
            .iter()
            .filter(|(id, _)| id.is(group, kind))
            .for_each(|(_, followers)| ring_all(followers));
    }

    /// Has this object itself take another look.
    pub fn nudge(&self, id: &ObjectId) {
        if let Some(alarm) = self.alarms.lock().get(id) {
            alarm.ring(Interest::Hint);
        }
    }
}

fn ring_all(followers: &Followers) {
    followers.values().for_each(|(alarm, interest)| alarm.ring(*interest));
}

/// What one object follows. Each pass says it afresh; the rest is dropped afterwards.
#[derive(Debug)]
pub(crate) struct Follows {
    hub: Arc<Hub>,
    pub alarm: Arc<Alarm>,
    /// Whether the pass in hand has asked for it.
    ids: HashMap<ObjectId, bool>,
}

impl Follows {
    pub fn new(hub: Arc<Hub>, alarm: Arc<Alarm>) -> Self {
        Self { hub, alarm, ids: HashMap::new() }
    }

    pub fn add(&mut self, id: &ObjectId, interest: Interest) {
        let asked_already = self.ids.insert(id.clone(), true) == Some(true);
        if interest == Interest::Input || !asked_already {
            let mut followers = self.hub.followers.lock();
            followers
                .entry(id.clone())
                .or_default()
                .insert(Arc::as_ptr(&self.alarm).addr(), (self.alarm.clone(), interest));
        }
    }

    pub fn release(&mut self, id: &ObjectId) {
        self.ids.entry(id.clone()).and_modify(|asked| *asked = false);
    }

    /// Ends a pass: drops whatever it did not ask for.
    pub fn sweep(&mut self) {
        let mut followers = self.hub.followers.lock();
        self.ids.retain(|id, asked| {
            if !*asked && let Entry::Occupied(mut entry) = followers.entry(id.clone()) {
                entry.get_mut().remove(&Arc::as_ptr(&self.alarm).addr());
                if entry.get().is_empty() {
                    entry.remove();
                }
            }
            std::mem::take(asked)
        });
    }
}

impl Drop for Follows {
    fn drop(&mut self) {
        self.ids.values_mut().for_each(|asked| *asked = false);
        self.sweep();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_object_is_followed_until_a_pass_no_longer_asks_for_it() {
        let (hub, alarm) = (Arc::<Hub>::default(), Arc::<Alarm>::default());
        let id = ObjectId::new("", "Secret", "a", "b");
        let mut follows = Follows::new(hub.clone(), alarm.clone());
        follows.add(&id, Interest::Input);
        follows.add(&id, Interest::Hint);
        follows.sweep();
        hub.changed(&id);
        assert!(alarm.take_input_changed());
        follows.sweep();
        hub.changed(&id);
        assert!(!alarm.take_input_changed() && hub.followers.lock().is_empty());
    }
}
