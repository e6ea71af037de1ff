//! New RSA keys, which take longer than all the rest of a render.
//!
//! The search for one is a matter of luck, so two run at once and the first to end is taken. The
//! other key is not wasted: it goes to the next caller, and to nobody else.

use std::sync::OnceLock;
use std::sync::mpsc::{Receiver, Sender, channel};
use std::thread;

use parking_lot::Mutex;
use rcgen::{KeyPair, PKCS_RSA_SHA256, RsaKeySize};

use crate::Result;

pub(super) static BITS_2048: Supply = Supply { size: RsaKeySize::_2048, queue: OnceLock::new() };
pub(super) static BITS_4096: Supply = Supply { size: RsaKeySize::_4096, queue: OnceLock::new() };

type Found = Option<KeyPair>;

pub(super) struct Supply {
    size: RsaKeySize,
    queue: OnceLock<(Sender<Found>, Mutex<Receiver<Found>>)>,
}

impl Supply {
    pub fn take(&self) -> Result<KeyPair> {
        let (sender, receiver) = self.queue.get_or_init(|| {
            let (sender, receiver) = channel();
            if thread::available_parallelism().is_ok_and(|cores| cores.get() > 1) {
                self.search(sender.clone());
            }
            (sender, Mutex::new(receiver))
        });
        let found = self.search(sender.clone()).then(|| receiver.lock().recv().ok().flatten());
        Ok(found.flatten().ok_or("cannot make an RSA key")?)
    }

    /// Whether a search began, in which case it sends once.
    fn search(&self, sender: Sender<Found>) -> bool {
        let size = self.size;
        let search =
            move || sender.send(KeyPair::generate_rsa_for(&PKCS_RSA_SHA256, size).ok()).is_ok();
        thread::Builder::new().spawn(search).is_ok()
    }
}
