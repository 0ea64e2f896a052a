//! An inference server on the loopback port that its argument names. It encodes each HTTP request's path.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{Ipv4Addr, TcpListener, TcpStream};
use std::process::ExitCode;

use workloads::encoder::Encoder;
use workloads::program::{Outcome, run};

/// A longer line of a request ends its connection.
const LONGEST_LINE: u64 = 1024;

fn main() -> ExitCode {
    run(|| {
        let port = std::env::args().nth(1).and_then(|port| port.parse().ok()).ok_or("give the port to listen on")?;
        let (encoder, listener) = (&Encoder::new(1)?, TcpListener::bind((Ipv4Addr::LOCALHOST, port))?);
        std::thread::scope(|scope| {
            // A client that goes away is no fault of the server's.
            listener.incoming().flatten().for_each(|client| drop(scope.spawn(move || drop(answer(encoder, &client)))));
        });
        Ok(())
    })
}

/// Answers requests that have no body, until the client closes the connection.
fn answer(encoder: &Encoder, mut client: &TcpStream) -> Outcome<()> {
    client.set_nodelay(true)?;
    let (mut reader, mut line, mut path) = (BufReader::new(client), String::new(), None);
    while reader.by_ref().take(LONGEST_LINE).read_line(&mut line)? > 0 && line.ends_with('\n') {
        if path.is_none() {
            path = line.split(' ').nth(1).filter(|path| !path.is_empty()).map(String::from);
        } else if let Some(path) = path.take_if(|_| line.trim().is_empty()) {
            let checksum = workloads::checksum(&encoder.encode(path.as_bytes())?);
            client.write_all(format!("HTTP/1.1 200 OK\r\ncontent-length: 17\r\n\r\n{checksum:016x}\n").as_bytes())?;
        }
        line.clear();
    }
    Ok(())
}
