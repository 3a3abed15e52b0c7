//! Serves the pages of one heap to this machine alone, and only to who has the URL.

use std::io;
use std::net::{Ipv4Addr, SocketAddr, TcpListener};
use std::sync::Arc;

use axum::Router;
use axum::extract::{Query, State};
use axum::http::{HeaderMap, StatusCode, Uri, header};
use axum::response::{Html, IntoResponse, Response};
use serde::Deserialize;

use crate::analysis::browse::search::Search;
use crate::analysis::browse::{Browser, Entry, Rest};
use crate::analysis::leaks::Leaks;
use crate::dump::Address;
use crate::heap::ObjectId;
use crate::render::reports::browser::explorer::{self, Subject};
use crate::render::reports::browser::search;
use crate::select::filter::Filter;

const TOKEN_BYTES: usize = 16;

pub struct Server {
    listener: TcpListener,
    token: String,
}

struct Site {
    token: String,
    overview: String,
    leaks: Leaks,
    browser: Browser<'static>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Parameters {
    at: Option<String>,
    /// An address, or `roots`.
    under: Option<String>,
    /// How many of those under it to pass over.
    after: Option<usize>,
    q: String,
    /// Which list of a search's results `page` is for.
    list: String,
    /// Addresses, with commas between.
    open: String,
    page: usize,
    referrers: usize,
    class: Option<String>,
    site: Option<String>,
    gem: Option<String>,
    #[serde(rename = "gen")]
    generation: Option<String>,
}

/// A title, and advice.
type Refusal = (&'static str, String);

impl Server {
    /// Port 0 is any free one.
    pub fn bind(port: u16) -> io::Result<Self> {
        let mut secret = [0; TOKEN_BYTES];
        getrandom::fill(&mut secret).map_err(|error| io::Error::other(error.to_string()))?;
        let listener = TcpListener::bind(SocketAddr::from((Ipv4Addr::LOCALHOST, port)))?;
        Ok(Self { listener, token: format!("{:032x}", u128::from_le_bytes(secret)) })
    }

    pub fn url(&self) -> io::Result<String> {
        Ok(format!("http://{}/{}/", self.listener.local_addr()?, self.token))
    }

    /// Returns only on failure.
    pub fn run(self, overview: String, leaks: Leaks, browser: Browser<'static>) -> io::Result<()> {
        let router = Router::new()
            .fallback(axum::routing::get(answer))
            .with_state(Arc::new(Site { token: self.token, overview, leaks, browser }));
        self.listener.set_nonblocking(true)?;
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        runtime.block_on(async {
            axum::serve(tokio::net::TcpListener::from_std(self.listener)?, router).await
        })
    }
}

async fn answer(State(site): State<Arc<Site>>, headers: HeaderMap, uri: Uri) -> Response {
    let page = match site.admit(&headers, &uri) {
        Some(page) => page.to_owned(),
        None => {
            return (StatusCode::FORBIDDEN, "Use the URL that heapscope serve printed.\n")
                .into_response();
        }
    };
    let Ok(Query(parameters)) = Query::<Parameters>::try_from_uri(&uri) else {
        return (StatusCode::BAD_REQUEST, "A parameter of this URL is malformed.\n")
            .into_response();
    };
    let render = move || match site.page(&page, &parameters) {
        Ok(html) => (StatusCode::OK, Html(html)),
        Err((title, advice)) => {
            (StatusCode::NOT_FOUND, Html(explorer::problem(site.subject(), title, &advice)))
        }
    };
    let guards = [
        (header::CACHE_CONTROL, "no-store"),
        (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
        (header::X_FRAME_OPTIONS, "DENY"),
    ];
    (
        guards,
        tokio::task::spawn_blocking(render).await.map_err(|_| StatusCode::INTERNAL_SERVER_ERROR),
    )
        .into_response()
}

impl Site {
    /// The page that is asked for. The Host is checked because a web site can point a name of its
    /// own at 127.0.0.1; any port will do, for the sake of `ssh -L`.
    fn admit<'a>(&self, headers: &HeaderMap, uri: &'a Uri) -> Option<&'a str> {
        let host = headers.get(header::HOST)?.to_str().ok()?;
        let name = host
            .rsplit_once(':')
            .filter(|(_, port)| port.parse::<u16>().is_ok())
            .map_or(host, |(name, _)| name);
        let (token, page) = uri.path().strip_prefix('/')?.split_once('/')?;
        // Every byte is compared, so that the time taken gives nothing away.
        let differences =
            token.bytes().zip(self.token.bytes()).fold(0, |sum, (given, own)| sum | (given ^ own));
        (["127.0.0.1", "localhost", "[::1]"].contains(&name)
            && token.len() == self.token.len()
            && differences == 0)
            .then_some(page)
    }

    fn subject(&self) -> Subject<'_> {
        Subject { path: &self.browser.heap.reading.path, is_partial: self.browser.is_partial }
    }

    fn find(&self, address: &str) -> Result<ObjectId, Refusal> {
        let found =
            Address::parse(address.as_bytes()).and_then(|address| self.browser.heap.find(address));
        found.ok_or_else(|| {
            (
                "No such object",
                format!(
                    "Nothing is at {address}. An address holds only for the dump that it came from."
                ),
            )
        })
    }

    fn page(&self, page: &str, parameters: &Parameters) -> Result<String, Refusal> {
        match page {
            "" => Ok(self.overview.clone()),
            "object" => {
                let object = self.find(parameters.at.as_deref().unwrap_or_default())?;
                Ok(self.object(object, [parameters.page, parameters.referrers]))
            }
            "search" => Ok(self.search(parameters)),
            "objects" => self.objects(parameters),
            "tree" => self.tree(parameters),
            _ => Err(("No such page", "The links above lead to all that there is.".to_owned())),
        }
    }

    fn object(&self, object: ObjectId, pages: [usize; 2]) -> String {
        explorer::object(self.subject(), &self.browser.object(object, pages), &self.leaks)
    }

    /// A search for an address leads straight to that object.
    fn search(&self, parameters: &Parameters) -> String {
        let text = parameters.q.trim();
        if let Ok(object) = self.find(text) {
            return self.object(object, [1, 1]);
        }
        let search = Search { text, paged_list: &parameters.list, page: parameters.page };
        search::page(self.subject(), text, &self.browser.search(&search))
    }

    fn objects(&self, parameters: &Parameters) -> Result<String, Refusal> {
        let Parameters { class, site, gem, generation, under, .. } = parameters;
        let generations = generation
            .iter()
            .map(|text| text.parse().map_err(|advice| ("No such generation", advice)))
            .collect::<Result<_, _>>()?;
        let [classes, sites, gems] = [class, site, gem].map(|value| Vec::from_iter(value.clone()));
        let filter = Filter { generations, classes, sites, gems, ..Filter::default() };
        let parent =
            under.as_deref().filter(|&it| it != "roots").map(|it| self.find(it)).transpose()?;
        let rest = under.as_ref().map(|_| Rest { parent, skipped: parameters.after.unwrap_or(0) });
        let listing = self.browser.objects(&filter, rest, parameters.page);
        let after = &parameters.after.map(|it| it.to_string());
        let given = [
            ("class", class),
            ("site", site),
            ("gem", gem),
            ("gen", generation),
            ("under", under),
            ("after", after),
        ];
        let given: Vec<_> =
            given.into_iter().filter_map(|(key, value)| Some((key, value.as_deref()?))).collect();
        let words: Vec<String> =
            given.iter().map(|(key, value)| format!("· {key} {value}")).collect();
        let query: String =
            given.iter().map(|(key, value)| explorer::url_pair(key, value)).collect();
        let notes =
            if listing.count == 0 { filter.misses(&self.browser.heap.catalog) } else { Vec::new() };
        Ok(explorer::objects(self.subject(), &words.join(" "), &query, &listing, &notes))
    }

    fn tree(&self, parameters: &Parameters) -> Result<String, Refusal> {
        self.browser.retention.ok_or_else(|| {
            ("No dominator tree", "This dump has no roots; was it taken with `since:`?".to_owned())
        })?;
        let top = parameters.at.as_deref().map(|address| self.find(address)).transpose()?;
        let open: Vec<ObjectId> = parameters
            .open
            .split_terminator(',')
            .map(|address| self.find(address))
            .collect::<Result<_, _>>()?;
        let toggled = |entry: &Entry| {
            let mut addresses: Vec<Address> =
                open.iter().map(|&it| self.browser.heap.address(it)).collect();
            match addresses.iter().position(|&address| address == entry.object.address) {
                Some(place) => _ = addresses.remove(place),
                None => addresses.push(entry.object.address),
            }
            let at = top
                .map(|top| format!("at={}&", self.browser.heap.address(top)))
                .unwrap_or_default();
            format!(
                "tree?{at}open={}",
                addresses.iter().map(Address::to_string).collect::<Vec<_>>().join(",")
            )
        };
        Ok(explorer::tree(
            self.subject(),
            top.map(|top| self.browser.entry(top)).as_ref(),
            &self.browser.tree(top, &open),
            toggled,
        ))
    }
}
