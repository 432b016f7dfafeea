//! The proxy settings of macOS and Windows.

/// Proxies as URLs, and exceptions in the grammar of `NO_PROXY`.
#[derive(Debug, Default, PartialEq, Eq)]
pub(super) struct SystemProxies {
    pub(super) http: Option<String>,
    pub(super) https: Option<String>,
    pub(super) all: Option<String>,
    pub(super) exceptions: String,
}

#[cfg(not(any(target_os = "macos", windows)))]
pub(super) fn read() -> Option<SystemProxies> {
    None
}

#[cfg(target_os = "macos")]
pub(super) fn read() -> Option<SystemProxies> {
    use system_configuration::core_foundation::array::CFArray;
    use system_configuration::core_foundation::number::CFNumber;
    use system_configuration::core_foundation::propertylist::CFPropertyListSubClass;
    use system_configuration::core_foundation::string::CFString;
    use system_configuration::core_foundation::{data::CFData, propertylist};
    use system_configuration::dynamic_store::SCDynamicStoreBuilder;

    let settings = SCDynamicStoreBuilder::new("mcp-tether").build()?.get_proxies()?;
    let find = |key: &str| settings.find(CFString::new(key));
    let number = |key: &str| find(key)?.downcast::<CFNumber>()?.to_i32();
    let proxy = |kind: &str, scheme: &str| {
        number(&format!("{kind}Enable")).filter(|enabled| *enabled == 1)?;
        let host = find(&format!("{kind}Proxy"))?.downcast::<CFString>()?;
        Some(format!("{scheme}://{host}:{}", number(&format!("{kind}Port"))?))
    };
    // The array's items cannot be reached without `unsafe`, but its XML form can.
    let list = find("ExceptionsList").and_then(|list| list.downcast::<CFArray>());
    let xml: Option<CFData> = list.and_then(|list| {
        let list = list.to_CFPropertyList();
        let format = propertylist::kCFPropertyListXMLFormat_v1_0;
        propertylist::create_data(list.as_CFTypeRef(), format).ok()
    });
    let mut exceptions = xml.map(|xml| plist_strings(xml.bytes())).unwrap_or_default();
    if number("ExcludeSimpleHostnames") == Some(1) {
        exceptions.push_str(",<local>");
    }
    Some(SystemProxies {
        http: proxy("HTTP", "http"),
        https: proxy("HTTPS", "http"),
        all: proxy("SOCKS", "socks5"),
        exceptions,
    })
}

#[cfg(any(target_os = "macos", test))]
fn plist_strings(xml: &[u8]) -> String {
    let xml = String::from_utf8_lossy(xml);
    let strings = xml.split("<string>").skip(1).filter_map(|rest| rest.split('<').next());
    strings.collect::<Vec<_>>().join(",")
}

#[cfg(windows)]
pub(super) fn read() -> Option<SystemProxies> {
    let key = r"Software\Microsoft\Windows\CurrentVersion\Internet Settings";
    let settings = windows_registry::CURRENT_USER.open(key).ok()?;
    settings.get_u32("ProxyEnable").ok().filter(|enabled| *enabled != 0)?;
    let exceptions = settings.get_string("ProxyOverride").unwrap_or_default();
    Some(from_registry(&settings.get_string("ProxyServer").ok()?, exceptions))
}

/// `servers` is one `host:port`, or a list such as `http=a:80;https=b:80;socks=c:1080`.
#[cfg(any(windows, test))]
fn from_registry(servers: &str, exceptions: String) -> SystemProxies {
    let mut proxies = SystemProxies { exceptions, ..SystemProxies::default() };
    for server in servers.split([';', ' ']).filter(|server| !server.is_empty()) {
        match server.split_once('=') {
            Some(("http", address)) => proxies.http = Some(address.into()),
            Some(("https", address)) => proxies.https = Some(address.into()),
            Some(("socks", address)) => proxies.all = Some(format!("socks5://{address}")),
            Some(_) => {}
            None => proxies.all = Some(server.into()),
        }
    }
    proxies
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_registry_gives_one_proxy_or_one_for_each_scheme() {
        assert_eq!(from_registry("a:1", String::new()).all.as_deref(), Some("a:1"));
        let expected = SystemProxies {
            http: Some("a:1".into()),
            https: Some("b:2".into()),
            all: Some("socks5://d:4".into()),
            exceptions: "<local>".into(),
        };
        let servers = "http=a:1;https=b:2;ftp=c:3;socks=d:4;";
        assert_eq!(from_registry(servers, "<local>".into()), expected);
    }

    #[test]
    fn a_property_list_gives_its_strings() {
        let xml = b"<array>\n\t<string>*.local</string>\n\t<string>192.0/16</string>\n</array>";
        assert_eq!(plist_strings(xml), "*.local,192.0/16");
    }
}
