//! Just enough HTTP/1.1 for the mock and for a browser: one request for each connection.

use std::collections::HashMap;

use base64::{Engine as _, engine::general_purpose::URL_SAFE_NO_PAD};
use serde_json::Value;
use tokio::{
    io::{AsyncBufReadExt as _, AsyncReadExt as _, AsyncWriteExt as _, BufReader},
    net::TcpStream,
};

pub type Fields = HashMap<String, String>;

#[derive(Clone, Debug)]
pub struct Request {
    pub method: String,
    pub path: String,
    pub headers: Fields,
    /// The query and a form's body, together.
    pub fields: Fields,
    pub json: Value,
}

impl Request {
    pub async fn read(stream: &mut TcpStream) -> Option<Self> {
        let mut reader = BufReader::new(stream);
        let mut head = String::new();
        while reader.read_line(&mut head).await.ok()? > 2 {}
        let mut words = head.split(' ');
        let (method, target) = (words.next()?.to_owned(), words.next()?);
        let headers = headers_of(&head);
        let mut body = vec![0; headers.get("content-length").map_or(0, |n| n.parse().unwrap())];
        reader.read_exact(&mut body).await.ok()?;
        let mut fields = query_of(target);
        fields.extend(url::form_urlencoded::parse(&body).into_owned());
        let json = serde_json::from_slice(&body).unwrap_or_default();
        Some(Self { method, path: target.split('?').next()?.to_owned(), headers, fields, json })
    }

    pub fn field(&self, name: &str) -> &str {
        self.fields.get(name).map_or("", String::as_str)
    }

    pub fn header(&self, name: &str) -> &str {
        self.headers.get(name).map_or("", String::as_str)
    }
}

#[derive(Clone, Debug)]
pub struct Response {
    pub status: u16,
    pub headers: Fields,
    pub body: String,
}

impl Response {
    pub fn empty(status: u16) -> Self {
        Self { status, headers: Fields::new(), body: String::new() }
    }

    pub fn json(status: u16, body: Value) -> Self {
        Self { body: body.to_string(), ..Self::empty(status) }
            .with("content-type", "application/json")
    }

    pub fn error(code: &str) -> Self {
        Self::json(400, serde_json::json!({ "error": code }))
    }

    pub fn with(mut self, name: &str, value: &str) -> Self {
        self.headers.insert(name.to_owned(), value.to_owned());
        self
    }

    pub fn set(&mut self, field: &str, value: &str) {
        let mut body: Value = serde_json::from_str(&self.body).unwrap();
        body[field] = value.into();
        self.body = body.to_string();
    }

    pub fn to_text(&self) -> String {
        let Self { status, headers, body } = self;
        let lines: Vec<_> =
            headers.iter().map(|(name, value)| format!("{name}: {value}\r\n")).collect();
        let (lines, length) = (lines.concat(), body.len());
        format!(
            "HTTP/1.1 {status} X\r\n{lines}connection: close\r\ncontent-length: {length}\r\n\r\n{body}"
        )
    }
}

pub fn query_of(url: &str) -> Fields {
    url::form_urlencoded::parse(url.split_once('?').unwrap_or_default().1.as_bytes())
        .into_owned()
        .collect()
}

/// The header (0) or the claims (1) of a JWT.
pub fn jwt_part(jwt: &str, index: usize) -> Value {
    serde_json::from_slice(&URL_SAFE_NO_PAD.decode(jwt.split('.').nth(index).unwrap()).unwrap())
        .unwrap()
}

fn headers_of(head: &str) -> Fields {
    let pairs = head.lines().skip(1).filter_map(|line| line.split_once(':'));
    pairs.map(|(name, value)| (name.to_lowercase(), value.trim().to_owned())).collect()
}

pub fn address_of(url: &str) -> &str {
    url.split('/').nth(2).unwrap()
}

pub async fn get(url: &str) -> Response {
    let address = address_of(url);
    let target = url.split_once(address).unwrap().1;
    let mut stream = TcpStream::connect(address).await.unwrap();
    stream
        .write_all(format!("GET {target} HTTP/1.1\r\nhost: {address}\r\n\r\n").as_bytes())
        .await
        .unwrap();
    let mut text = String::new();
    stream.read_to_string(&mut text).await.unwrap();
    let (head, body) = text.split_once("\r\n\r\n").unwrap();
    Response {
        status: head[9..12].parse().unwrap(),
        headers: headers_of(head),
        body: body.to_owned(),
    }
}

/// Approves a login, and returns the address to which the browser is sent back.
pub async fn approve(url: &str) -> String {
    let response = get(url).await;
    response.headers.get("location").unwrap_or_else(|| panic!("{response:?}")).clone()
}

/// Approves a login, and comes back to the callback.
pub async fn browse(url: &str) -> Response {
    get(&approve(url).await).await
}
