//! The runtime on which servers and stand-ins live. It outlasts any caller's own runtime, so
//! tests can share one control plane.

use std::net::SocketAddr;
use std::sync::{LazyLock, mpsc};

use axum::serve::ListenerExt;
use tokio::net::TcpListener;
use tokio::runtime::{Builder, Runtime};
use tokio_util::task::AbortOnDropHandle;

use crate::{Authority, During, Error};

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

/// Serves HTTP on a free loopback port, or HTTPS if there is an authority.
pub(crate) fn serve(
    routes: axum::Router,
    tls: Option<&Authority>,
    mutual: bool,
) -> Result<(SocketAddr, Task), Error> {
    let socket = wait(TcpListener::bind("127.0.0.1:0")).during("listen")?;
    let address = socket.local_addr().during("listen")?;
    let task = match tls {
        Some(authority) => {
            let socket = authority.listen(socket, mutual).during("serve TLS")?;
            spawn(async { drop(axum::serve(socket, routes).await) })
        }
        None => {
            let socket = socket.tap_io(|stream| drop(stream.set_nodelay(true)));
            spawn(async { drop(axum::serve(socket, routes).await) })
        }
    };
    Ok((address, task))
}
