//! The runtime on which servers and stand-ins live. It outlasts any caller's own runtime, so
//! tests can share one control plane.

use std::sync::{LazyLock, mpsc};

use tokio::runtime::{Builder, Runtime};
use tokio_util::task::AbortOnDropHandle;

static RUNTIME: LazyLock<Runtime> = LazyLock::new(|| {
    let runtime =
        Builder::new_multi_thread().worker_threads(2).thread_name("sandbox").enable_all().build();
    runtime.expect("the system allows two more threads")
});

/// A task that ends when it is dropped.
pub(crate) type Task = AbortOnDropHandle<()>;

pub(crate) fn spawn(task: impl Future<Output = ()> + Send + 'static) -> Task {
    AbortOnDropHandle::new(RUNTIME.spawn(task))
}

/// Runs a future to its end. Unlike `block_on`, this may be called inside another runtime.
pub(crate) fn wait<T: Send + 'static>(task: impl Future<Output = T> + Send + 'static) -> T {
    let (sender, receiver) = mpsc::channel();
    RUNTIME.spawn(async move { sender.send(task.await) });
    receiver.recv().expect("the background task does not panic")
}
