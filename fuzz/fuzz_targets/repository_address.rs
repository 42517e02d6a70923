//! An address names one owner and one repository, and a route is found by its own address.

#![no_main]

use lightsout_adapters::fuzzing::locate;
use lightsout_core::routing::{Clues, Route, route};

libfuzzer_sys::fuzz_target!(|address: &str| {
    if let Some((owner, name)) = locate("https://forge.test/git/".parse().unwrap(), address) {
        assert!([owner, name].iter().all(|part| !part.is_empty() && !part.contains('/')));
    }
    let routes = [Route { repo: address.into(), ..Route::default() }];
    let clues = Clues { links: vec![address.into()], ..Clues::default() };
    assert_eq!(route(&routes, &clues, &[address, &routes[0].name()]), Ok(&routes[0]));
});
