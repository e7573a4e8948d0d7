//! Four of the workloads of ../../README.md on Tokio's tasks.

use std::future::Future;
use std::sync::atomic::{AtomicU32, Ordering};
use std::sync::LazyLock;
use std::time::Instant;

use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};
use tokio::runtime::Builder;
use tokio::sync::{mpsc, Notify};

const MILLION: u32 = 1_000_000;
const REPLY: &[u8] = b"HTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\nok";

// A latch. It is static, so that no task pays for a reference count.
static UNFINISHED: AtomicU32 = AtomicU32::new(0);
static ALL_FINISHED: LazyLock<Notify> = LazyLock::new(Notify::new);

async fn fan_out<Body: Future + Send + 'static>(count: u32, body: impl Fn() -> Body) {
    UNFINISHED.store(count, Ordering::SeqCst);
    for _ in 0..count {
        let work = body();
        tokio::spawn(async {
            work.await;
            if UNFINISHED.fetch_sub(1, Ordering::SeqCst) == 1 {
                ALL_FINISHED.notify_one();
            }
        });
    }
    ALL_FINISHED.notified().await;
}

// Runs the work twice and reports the second, so that every peer is measured warm.
async fn warm<Work: Future>(figure: &str, count: u32, work: fn() -> Work) {
    work().await;
    let begin = Instant::now();
    work().await;
    println!("{figure} {}", begin.elapsed().as_secs_f64() * 1e9 / f64::from(count));
}

async fn spawn() {
    static RAN: AtomicU32 = AtomicU32::new(0);
    fan_out(MILLION, || async { RAN.fetch_add(1, Ordering::SeqCst) }).await;
    assert_eq!(RAN.swap(0, Ordering::SeqCst), MILLION);
}

async fn yields() {
    fan_out(100, || async {
        for _ in 0..100_000 {
            tokio::task::yield_now().await;
        }
    })
    .await;
}

async fn ping_pong() {
    let (to_echo, mut at_echo) = mpsc::channel(1);
    let (from_echo, mut answers) = mpsc::channel(1);
    tokio::spawn(async move {
        for _ in 0..MILLION {
            from_echo.send(at_echo.recv().await.unwrap()).await.unwrap();
        }
    });
    for number in 0..MILLION {
        to_echo.send(number).await.unwrap();
        assert_eq!(answers.recv().await, Some(number));
    }
}

async fn answer(mut connection: TcpStream) -> std::io::Result<()> {
    connection.set_nodelay(true)?;
    let mut request = [0; 1024];
    while connection.read(&mut request).await? > 0 {
        connection.write_all(REPLY).await?;
    }
    Ok(())
}

async fn serve() {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    println!("port {}", listener.local_addr().unwrap().port());
    loop {
        tokio::spawn(answer(listener.accept().await.unwrap().0));
    }
}

fn main() {
    let workload = std::env::args().nth(1).expect("give a workload's name");
    // On one core, the scheduler without work stealing is the faster.
    let mut builder = match std::thread::available_parallelism().unwrap().get() {
        1 => Builder::new_current_thread(),
        _ => Builder::new_multi_thread(),
    };
    // Without its I/O driver, Tokio does not poll between tasks.
    if workload == "serve" {
        builder.enable_io();
    }
    let runtime = builder.build().unwrap();
    let driver = runtime.spawn(async move {
        match workload.as_str() {
            "spawn" => warm("spawn_ns", MILLION, spawn).await,
            "yield" => warm("yield_ns", 10 * MILLION, yields).await,
            "pingpong" => warm("pingpong_ns", MILLION, ping_pong).await,
            "serve" => serve().await,
            _ => panic!("unknown workload"),
        }
    });
    runtime.block_on(driver).unwrap();
}
