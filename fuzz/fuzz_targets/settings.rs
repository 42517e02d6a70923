//! A repository's settings and roles load or name the file at fault, whatever their line endings.

#![no_main]

use lightsout_orchestrator::RepoSettings;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    for path in ["config.toml", "roles/review/role.json", "roles/added/role.json"] {
        let load = |bytes: &[u8]| RepoSettings::load(&[(path.to_owned(), bytes.to_vec())].into());
        let loaded = load(bytes);
        if let Err(mistake) = &loaded {
            assert!(mistake.file.starts_with(".lightsout/"), "{mistake}");
        } else if let Ok(text) = str::from_utf8(bytes)
            && !text.contains('\r')
        {
            assert!(load(text.replace('\n', "\r\n").as_bytes()).is_ok());
        }
    }
});
