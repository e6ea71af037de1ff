//! Small proxies on loopback, which want a login and count their tunnels.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::{TcpListener, TcpStream};
use weir_fetch::Proxy;

type Client = BufReader<TcpStream>;

/// Starts an `http` or `socks5` proxy.
pub async fn start(scheme: &'static str) -> (Proxy, Arc<AtomicUsize>) {
    let socket = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let address = format!("{scheme}://{}", socket.local_addr().unwrap()).into();
    let tunnels = Arc::new(AtomicUsize::new(0));
    let count = tunnels.clone();
    tokio::spawn(async move {
        loop {
            let mut client = BufReader::new(socket.accept().await.unwrap().0);
            let port =
                if scheme == "http" { http(&mut client).await } else { socks(&mut client).await };
            let mut server = TcpStream::connect(("127.0.0.1", port)).await.unwrap();
            count.fetch_add(1, Ordering::SeqCst);
            tokio::spawn(
                async move { tokio::io::copy_bidirectional(&mut client, &mut server).await },
            );
        }
    });
    (Proxy { address, username: Some("u".into()), password: Some("p".into()) }, tunnels)
}

async fn http(client: &mut Client) -> u16 {
    let mut head = String::new();
    while client.read_line(&mut head).await.unwrap() > 2 {}
    assert!(head.starts_with("CONNECT ") && head.contains("Basic dTpw"), "{head}");
    client.write_all(b"HTTP/1.1 200 OK\r\n\r\n").await.unwrap();
    head.split([' ', ':']).nth(2).unwrap().parse().unwrap()
}

async fn socks(client: &mut Client) -> u16 {
    let mut field = async |skip: usize, answer: &[u8]| {
        client.write_all(answer).await.unwrap();
        client.read_exact(&mut vec![0; skip]).await.unwrap();
        let mut field = vec![0; client.read_u8().await.unwrap().into()];
        client.read_exact(&mut field).await.unwrap();
        field
    };
    assert!(field(1, &[]).await.contains(&2), "a login is offered");
    assert_eq!([field(1, &[5, 2]).await, field(0, &[]).await], [b"u", b"p"]);
    assert_eq!(field(4, &[1, 0]).await, b"localhost");
    let port = client.read_u16().await.unwrap();
    client.write_all(&[5, 0, 0, 1, 0, 0, 0, 0, 0, 0]).await.unwrap();
    port
}
