//! The network between a gateway and its relay.

use std::sync::Arc;

use futures_util::{StreamExt, TryStreamExt, future};
use parking_lot::Mutex;
use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};
use tokio::io::{AsyncReadExt, copy};
use tokio::net::{TcpListener, TcpStream};
use tokio::runtime::{Builder, Runtime};
use tokio::sync::watch;
use tokio_tungstenite::tungstenite::Message;

#[derive(Clone, Copy, PartialEq)]
pub enum Mode {
    Open,
    Closed,
    /// Each connection ends after a random number of bytes, at most this many, in either direction.
    Cutting(u64),
    /// The offer of version 2 never arrives, so the relay answers as one that knows only version 1.
    Version1,
}

pub struct Tunnel {
    port: u16,
    route: watch::Sender<(u16, Mode)>,
    cuts: Arc<Mutex<(StdRng, usize)>>,
    _runtime: Runtime,
}

impl Tunnel {
    pub fn to(relay_port: u16, mode: Mode) -> Self {
        let runtime = Builder::new_multi_thread().worker_threads(1).enable_all().build().unwrap();
        let listener = runtime.block_on(TcpListener::bind("127.0.0.1:0")).unwrap();
        let (route, cuts) =
            (watch::Sender::new((relay_port, mode)), Arc::new(Mutex::new((StdRng::seed_from_u64(25), 0))));
        let (port, routes, shared) = (listener.local_addr().unwrap().port(), route.clone(), cuts.clone());
        runtime.spawn(async move {
            while let Ok((near, _)) = listener.accept().await {
                let (mut route, cuts) = (routes.subscribe(), shared.clone());
                let (port, mode) = *route.borrow_and_update();
                tokio::spawn(async move {
                    tokio::select! {
                        _ = route.changed() => {}
                        _ = carry(near, port, mode, &cuts) => {}
                    }
                });
            }
        });
        Self { port, route, cuts, _runtime: runtime }
    }

    pub fn url(&self) -> String {
        format!("ws://127.0.0.1:{}/ws", self.port)
    }

    /// Also ends the connections that are open.
    pub fn set(&self, relay_port: u16, mode: Mode) {
        self.route.send_replace((relay_port, mode));
    }

    pub fn cuts(&self) -> usize {
        self.cuts.lock().1
    }
}

async fn carry(mut near: TcpStream, port: u16, mode: Mode, cuts: &Mutex<(StdRng, usize)>) -> Option<()> {
    let [up, down] = match mode {
        Mode::Closed => return None,
        Mode::Version1 => return without_offer(near, port).await,
        Mode::Open => [u64::MAX; 2],
        Mode::Cutting(most) => [(); 2].map(|()| cuts.lock().0.random_range(1..most)),
    };
    let mut far = TcpStream::connect(("127.0.0.1", port)).await.ok()?;
    near.set_nodelay(true).and(far.set_nodelay(true)).ok()?;
    let ((from_near, mut to_near), (from_far, mut to_far)) = (near.split(), far.split());
    let (mut from_near, mut from_far) = (from_near.take(up), from_far.take(down));
    let was_cut = tokio::select! {
        passed = copy(&mut from_near, &mut to_far) => passed.ok()? == up,
        passed = copy(&mut from_far, &mut to_near) => passed.ok()? == down,
    };
    cuts.lock().1 += usize::from(was_cut);
    None
}

async fn without_offer(near: TcpStream, port: u16) -> Option<()> {
    let (to_far, from_far) =
        tokio_tungstenite::connect_async(format!("ws://127.0.0.1:{port}/ws")).await.ok()?.0.split();
    let (to_near, from_near) = tokio_tungstenite::accept_async(near).await.ok()?.split();
    let is_data = |message: &Message| future::ready(message.is_text() || message.is_binary());
    let hide = |message| match message {
        Message::Text(text) => Message::text(text.replace("protocolVersion", "unknownField")),
        other => other,
    };
    tokio::select! {
        _ = from_near.try_filter(is_data).map_ok(hide).forward(to_far) => None,
        _ = from_far.try_filter(is_data).forward(to_near) => None,
    }
}
