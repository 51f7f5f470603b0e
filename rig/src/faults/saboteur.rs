//! A proxy that makes the peer behind it seem to hang, reset or send garbage, even in the middle of an exchange.

use std::io;
use std::net::SocketAddr;

use tokio::io::AsyncWriteExt;
use tokio::net::{TcpStream, UdpSocket};
use tokio::sync::watch;
use tokio_util::task::AbortOnDropHandle;

use crate::world::ANY_PORT;

/// Garbage responses. Some are almost valid HTTP or SMTP.
const NONSENSE: [&[u8]; 6] = [
    b"\x00\xff\xfe\x80 \x1b[2J\r\n\r\n",
    b"HTTP/1.1 200 OK\r\nContent-Length: 9\r\n\r\n{not json",
    b"HTTP/1.1 200 OK\r\nContent-Type: application/json\r\nContent-Length: 15\r\n\r\n{\"choices\":[7]}",
    b"HTTP/1.1 200 OK\r\nContent-Length: 900\r\n\r\n{\"choices\":",
    b"999 what\r\n",
    b"250-and then\r\n",
];
const DNS_REFUSED: u8 = 5;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Mischief {
    None,
    Hang,
    Reset,
    Nonsense,
}

pub struct Saboteur {
    pub address: SocketAddr,
    mischief: watch::Sender<Mischief>,
    _task: AbortOnDropHandle<io::Result<()>>,
}

impl Saboteur {
    pub fn set(&self, mischief: Mischief) {
        self.mischief.send_replace(mischief);
    }

    pub fn tcp(peer: SocketAddr) -> io::Result<Self> {
        let (listener, (mischief, watched)) = (postal::net::listen(ANY_PORT)?, watch::channel(Mischief::None));
        let address = listener.local_addr()?;
        let task = tokio::spawn(async move {
            for nonsense in NONSENSE.iter().cycle() {
                tokio::spawn(stand_between(listener.accept().await?.0, peer, watched.clone(), nonsense));
            }
            Ok(())
        });
        Ok(Self { address, mischief, _task: AbortOnDropHandle::new(task) })
    }

    /// Starts a proxy for DNS. `Reset` answers REFUSED, and `Nonsense` sends garbage with the query's id.
    pub async fn udp(peer: SocketAddr) -> io::Result<Self> {
        let (socket, (mischief, watched)) = (UdpSocket::bind(ANY_PORT).await?, watch::channel(Mischief::None));
        let (address, upstream) = (socket.local_addr()?, UdpSocket::bind(ANY_PORT).await?);
        let task = tokio::spawn(async move {
            let mut packet = [0; 1500];
            for nonsense in NONSENSE.iter().cycle() {
                let (mut length, client) = socket.recv_from(&mut packet).await?;
                let mischief = *watched.borrow();
                match mischief {
                    Mischief::None => {
                        upstream.send_to(&packet[..length], peer).await?;
                        length = upstream.recv(&mut packet).await?;
                    }
                    Mischief::Hang => continue,
                    Mischief::Reset => (packet[2], packet[3]) = (0x81, 0x80 | DNS_REFUSED),
                    Mischief::Nonsense => {
                        length = 2 + nonsense.len();
                        packet[2..length].copy_from_slice(nonsense);
                    }
                }
                socket.send_to(&packet[..length], client).await?;
            }
            Ok(())
        });
        Ok(Self { address, mischief, _task: AbortOnDropHandle::new(task) })
    }
}

async fn stand_between(
    mut client: TcpStream,
    peer: SocketAddr,
    mut mischief: watch::Receiver<Mischief>,
    nonsense: &[u8],
) -> io::Result<()> {
    let mut server = TcpStream::connect(peer).await?;
    client.set_nodelay(true).and(server.set_nodelay(true))?;
    let ending = async {
        let mut passing = std::pin::pin!(tokio::io::copy_bidirectional(&mut client, &mut server));
        loop {
            let now = *mischief.borrow_and_update();
            if matches!(now, Mischief::Reset | Mischief::Nonsense) {
                return now;
            }
            tokio::select! {
                _ = &mut passing, if now == Mischief::None => return now,
                changed = mischief.changed() => if changed.is_err() { return now },
            }
        }
    };
    match ending.await {
        Mischief::Reset => client.set_zero_linger(),
        Mischief::Nonsense => {
            client.write_all(nonsense).await?;
            client.shutdown().await?;
            // Drain the input, because closing a socket with unread data would send a reset.
            tokio::io::copy(&mut client, &mut tokio::io::sink()).await.map(drop)
        }
        Mischief::None | Mischief::Hang => Ok(()),
    }
}
