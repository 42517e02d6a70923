//! `lightsout login linear`: installs the factory in a Linear workspace as an agent app.

use std::io;

use anyhow::{Context, Result, ensure};
use lightsout_adapters::linear;
use lightsout_orchestrator::new_secret;
use url::Url;

use super::Exit;
use crate::factory::Factory;
use crate::view;

/// The address is pasted back, so this works on a server that has no browser and no public URL.
pub(super) async fn linear(factory: &Factory, redirect_uri: &str) -> Result<Exit> {
    let config = factory
        .config
        .linear
        .as_ref()
        .context("add [linear] and [linear.app] to lightsout.toml first")?;
    let linear = linear::connect(config, &factory.surroundings())?;
    let state = new_secret()?;
    view::tell("As an admin of the workspace, open this address and approve:\n");
    view::print(linear.authorization_url(redirect_uri, state.expose())?.as_ref());
    view::tell(
        "\nYour browser then goes to a page that need not load. Paste that page's address here:",
    );

    let pasted = io::stdin().lines().next().transpose()?.unwrap_or_default();
    let pasted = Url::parse(pasted.trim()).context("that is not an address")?;
    let parameter =
        |name| pasted.query_pairs().find(|(key, _)| key == name).map(|(_, value)| value);
    ensure!(
        parameter("state").as_deref() == Some(state.expose()),
        "that address is from another sign-in; start again"
    );
    let code = parameter("code").context("Linear gave no code, so the app was not approved")?;
    let workspace = linear.authorize(&code, redirect_uri).await?;
    view::tell(&format!("Signed in to {}.", view::plain(&workspace)));
    Ok(Exit::Success)
}
