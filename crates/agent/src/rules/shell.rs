//! Lists the commands in a shell line, however deeply they are nested.

use tree_sitter::{Node, Parser};

#[derive(Default)]
pub(super) struct Script {
    pub(super) commands: Vec<Command>,
    /// The targets of output redirections, other than `/dev/null` and open descriptors.
    pub(super) written_files: Vec<String>,
}

/// A command's words, unquoted and joined by single spaces.
pub(super) struct Command {
    pub(super) whole: String,
    /// Without leading assignments or the program's folder.
    pub(super) plain: String,
}

/// Nested commands repeat their text at each level, so depth multiplies the work.
const MAX_DEPTH: usize = 200;

/// `None` unless every command in the line is accounted for.
pub(super) fn parse(line: &str) -> Option<Script> {
    // The grammar takes these for space between words, and bash does not.
    let joins_words = |(at, _)| !line[..at].ends_with([' ', '\t']);
    if line.contains(['\r', '\x0b', '\x0c']) || line.match_indices("\\\n").any(joins_words) {
        return None;
    }
    let mut parser = Parser::new();
    parser.set_language(&tree_sitter_bash::LANGUAGE.into()).ok()?;
    let tree = parser.parse(line, None).filter(|tree| !tree.root_node().has_error())?;
    let mut script = Script::default();
    script.visit(tree.root_node(), line, 0)?;
    Some(script)
}

impl Script {
    fn visit(&mut self, node: Node<'_>, line: &str, depth: usize) -> Option<()> {
        let text = |node: Node<'_>| &line[node.byte_range()];
        let children: Vec<Node<'_>> = node.children(&mut node.walk()).collect();
        match node.kind() {
            _ if depth > MAX_DEPTH => return None,
            "raw_string" | "ansi_c_string" | "comment" => return Some(()),
            "command" | "declaration_command" | "unset_command" | "test_command" => {
                self.commands.push(command(&children, line)?);
            }
            "variable_assignment"
                if !node.parent().is_some_and(|it| it.kind().ends_with("command")) =>
            {
                self.commands.push(command(&[node], line)?);
            }
            "file_redirect" => {
                let mut parts = children.iter().filter(|part| part.kind() != "file_descriptor");
                let (operator, target) = (parts.next()?.kind(), parts.next().map(|it| text(*it)));
                // The grammar takes words after a redirection for more targets, bash for arguments.
                if parts.next().is_some() {
                    return None;
                }
                let is_descriptor = |it: &str| operator == ">&" && it.parse::<u8>().is_ok();
                let file = target.filter(|it| *it != "/dev/null" && !is_descriptor(it));
                self.written_files
                    .extend(file.filter(|_| operator.contains('>')).map(String::from));
            }
            "heredoc_redirect" if node.child_by_field_name("argument").is_some() => return None,
            "heredoc_body" => {
                let mut before = std::iter::successors(node.prev_sibling(), Node::prev_sibling);
                let start = before.find(|it| it.kind() == "heredoc_start")?;
                if text(start).contains(['\'', '"', '\\']) {
                    return Some(());
                }
                if hides_a_command(text(node)) {
                    return None;
                }
            }
            // Bash finds the closing backtick before it reads quotes, comments or escapes within.
            "command_substitution"
                if text(node).trim_start().strip_prefix('`').is_some_and(|inside| {
                    inside.strip_suffix('`').is_none_or(|it| it.contains(['\\', '`', '#', '<']))
                }) =>
            {
                return None;
            }
            // Whether quotes count within `${}` depends on what stands around it.
            "expansion" if text(node).contains(['(', '`']) => return None,
            _ if children.is_empty() && node.is_named() && hides_a_command(text(node)) => {
                return None;
            }
            _ => {}
        }
        children.into_iter().try_for_each(|child| self.visit(child, line, depth + 1))
    }
}

/// Whether text that the grammar took for a literal holds a substitution that bash would run.
fn hides_a_command(text: &str) -> bool {
    let unescaped = text.replace(r"\\", "").replace(r"\`", "").replace(r"\$", "");
    unescaped.contains('`') || unescaped.contains("$(")
}

fn command(parts: &[Node<'_>], line: &str) -> Option<Command> {
    let (mut whole, mut plain) = (Vec::new(), Vec::new());
    for part in parts.iter().filter(|part| !part.kind().ends_with("_redirect")) {
        let text = &line[part.byte_range()];
        // A word with a substitution in it stays as written; its commands are listed separately.
        let word = match shlex::split(text).as_deref() {
            Some([word]) => word.clone(),
            _ => text.to_owned(),
        };
        if part.kind() == "command_name" {
            plain.push(word.rsplit('/').next()?.to_owned());
        } else if !plain.is_empty() {
            plain.push(word.clone());
        }
        whole.push(word);
    }
    Some(Command { whole: whole.join(" "), plain: plain.join(" ") })
}
