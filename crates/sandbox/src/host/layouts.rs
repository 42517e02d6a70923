//! How toolchains lay out their folders.

use std::path::Path;

/// A kind of installation. Only its known parts are shown, never the folder that holds them,
/// which may be as wide as `~/.local`.
pub(super) struct Layout {
    /// A folder is such an installation if it holds any one of these; `a+b` asks for both.
    markers: &'static str,
    pub(super) parts: &'static str,
    /// Names the installation, outside and in. Without it a tool would look in the private home.
    pub(super) variable: Option<&'static str>,
}

impl Layout {
    pub(super) fn fits(&self, root: &Path) -> bool {
        self.markers.split(' ').any(|all| all.split('+').all(|marker| root.join(marker).exists()))
    }
}

const fn layout(
    markers: &'static str,
    parts: &'static str,
    variable: Option<&'static str>,
) -> Layout {
    Layout { markers, parts, variable }
}

const SHIM_MANAGER: &str = "bin libexec plugins pyenv.d rbenv.d shims version versions";

pub(super) const LAYOUTS: &[Layout] = &[
    layout("toolchains+settings.toml", "toolchains settings.toml", Some("RUSTUP_HOME")),
    layout("libexec/pyenv", SHIM_MANAGER, Some("PYENV_ROOT")),
    layout("libexec/rbenv", SHIM_MANAGER, Some("RBENV_ROOT")),
    layout("shims+versions", SHIM_MANAGER, None),
    layout("nvm.sh", "nvm.sh nvm-exec alias versions", Some("NVM_DIR")),
    layout("bin/volta-shim tools/image", "bin tools layout.v3 layout.v4", Some("VOLTA_HOME")),
    layout("node-versions", "aliases node-versions", Some("FNM_DIR")),
    layout("installs+shims", "bin lib libexec installs plugins shims", Some("ASDF_DATA_DIR")),
    layout("installs+shims", "installs plugins shims", Some("MISE_DATA_DIR")),
    layout("pkg/tool", "api bin lib misc pkg src go.env VERSION", Some("GOROOT")),
    layout("bin/javac", "bin conf include jmods jre lib release", Some("JAVA_HOME")),
    layout("bin/mvn", "bin boot lib conf/logging", None),
    layout("conda-meta", "bin condabin conda-meta include lib libexec share ssl", None),
    layout("pyvenv.cfg", "bin include lib lib64 pyvenv.cfg", None),
    // A plain installation prefix, such as one version of Node or Python.
    layout(
        "bin/node bin/python3 bin/ruby bin/php bin/rustc bin/gradle lib/node_modules",
        "bin include lib lib64 libexec",
        None,
    ),
    layout("Cellar", "bin Cellar include lib opt sbin share", None),
];

/// Files of an installation that appear empty: npm's settings, which can hold tokens, and the hook
/// that would fail every `pip install` because pyenv's shims are read-only.
pub(super) const MASKED: &str = "etc/npmrc lib/node_modules/npm/npmrc pyenv.d/exec/pip-rehash.bash";
