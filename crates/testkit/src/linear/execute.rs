//! Runs a GraphQL document against the workspace, so that a reply is whatever was asked for.

use apollo_compiler::ast::{self, Definition, Document, Field, Selection};
use serde_json::{Map, Value, json};

use super::graph::id_of;
use super::workspace::Workspace;

const DEFAULT_PAGE: usize = 50;
const MAX_PAGE: usize = 250;
const MAX_COMPLEXITY: f64 = 10_000.0;

/// An entry of a reply's `errors`.
pub(super) fn error(code: &str, message: &str) -> Value {
    json!({ "message": message, "extensions": { "code": code, "userError": code != "INTERNAL_ERROR" } })
}

pub(super) fn not_found(entity: &str) -> Value {
    error("INPUT_ERROR", &format!("Entity not found: {entity}"))
}

pub(super) struct Request<'a> {
    document: Document,
    variables: &'a Value,
}

impl<'a> Request<'a> {
    pub(super) fn parse(body: &'a Value) -> Self {
        let document = Document::parse(body["query"].as_str().unwrap(), "request").unwrap();
        Self { document, variables: &body["variables"] }
    }

    /// Linear's measure: a tenth of a point a value and one an object, times each page's size.
    pub(super) fn complexity(&self) -> f64 {
        self.cost(&self.operation().selection_set).ceil()
    }

    pub(super) fn is_mutation(&self) -> bool {
        self.operation().operation_type.is_mutation()
    }

    /// The data, or the error that ended it.
    pub(super) fn run(&self, workspace: &mut Workspace) -> Result<Value, Value> {
        if self.complexity() > MAX_COMPLEXITY {
            return Err(error("INPUT_ERROR", "Query too complex"));
        }
        let mut data = Map::new();
        for field in self.fields(&self.operation().selection_set, None) {
            let (name, arguments) = (field.name.as_str(), self.arguments(field));
            let value = if self.is_mutation() {
                workspace.mutate(name, &arguments)?
            } else {
                workspace.root(name, &arguments)?
            };
            data.insert(key(field), self.resolve(workspace, &json!({ name: value }), field));
        }
        Ok(data.into())
    }

    fn operation(&self) -> &ast::OperationDefinition {
        self.document.definitions.iter().find_map(Definition::as_operation_definition).unwrap()
    }

    fn resolve(&self, workspace: &Workspace, owner: &Value, field: &Field) -> Value {
        let value = &owner[field.name.as_str()];
        if value.get("connection").is_some() {
            self.select(workspace, &self.page(workspace, owner, field), field)
        } else {
            self.select(workspace, value, field)
        }
    }

    fn select(&self, workspace: &Workspace, value: &Value, field: &Field) -> Value {
        match workspace.graph.follow(value) {
            leaf if leaf.is_null() || field.selection_set.is_empty() => leaf.clone(),
            Value::Array(items) => {
                items.iter().map(|item| self.select(workspace, item, field)).collect()
            }
            object => {
                let fields = self.fields(&field.selection_set, object["__typename"].as_str());
                fields
                    .into_iter()
                    .map(|it| (key(it), self.resolve(workspace, object, it)))
                    .collect()
            }
        }
    }

    /// Newest first, as in Linear.
    fn page(&self, workspace: &Workspace, owner: &Value, field: &Field) -> Value {
        let (graph, arguments) = (&workspace.graph, self.arguments(field));
        let mut found = graph.members(owner, &field.name);
        found.reverse();
        if let Some(last_seen) = found.iter().position(|it| arguments["after"] == id_of(it)) {
            found.drain(..=last_seen);
        }
        found.retain(|it| {
            (it["archivedAt"].is_null() || arguments["includeArchived"] == true)
                && graph.matches(it, &arguments["filter"])
        });
        let size = page_size(&arguments);
        assert!(size <= MAX_PAGE, "Linear refuses a page of {size}");
        let more = found.len() > size.min(workspace.page_limit);
        found.truncate(size.min(workspace.page_limit));
        let info = json!({ "hasNextPage": more, "endCursor": found.last().map(|it| id_of(it)) });
        json!({ "nodes": found, "pageInfo": info })
    }

    fn cost(&self, selections: &[Selection]) -> f64 {
        let of_field = |field: &Field| {
            let inner = self.fields(&field.selection_set, None);
            match inner.iter().find(|it| it.name == "nodes") {
                Some(nodes) => {
                    page_size(&self.arguments(field)) as f64
                        * (1.0 + self.cost(&nodes.selection_set))
                }
                None if inner.is_empty() => 0.1,
                None => 1.0 + self.cost(&field.selection_set),
            }
        };
        self.fields(selections, None).into_iter().map(of_field).sum()
    }

    /// With fragments spread out. Without a `type_name`, all of them apply.
    fn fields<'s>(
        &'s self,
        selections: &'s [Selection],
        type_name: Option<&str>,
    ) -> Vec<&'s Field> {
        let spread = |selection: &'s Selection| match selection {
            Selection::Field(field) => Vec::from_iter(self.is_included(field).then_some(&**field)),
            Selection::InlineFragment(it) => match it.type_condition.as_ref().zip(type_name) {
                Some((condition, actual)) if condition != actual => Vec::new(),
                _ => self.fields(&it.selection_set, type_name),
            },
            Selection::FragmentSpread(it) => {
                let mut fragments =
                    self.document.definitions.iter().filter_map(Definition::as_fragment_definition);
                let fragment =
                    fragments.find(|fragment| fragment.name == it.fragment_name).unwrap();
                self.fields(&fragment.selection_set, type_name)
            }
        };
        selections.iter().flat_map(spread).collect()
    }

    fn is_included(&self, field: &Field) -> bool {
        field
            .directives
            .iter()
            .all(|it| self.value(&it.arguments[0].value) == (it.name == "include"))
    }

    fn arguments(&self, field: &Field) -> Value {
        field.arguments.iter().map(|it| (it.name.as_str(), self.value(&it.value))).collect()
    }

    fn value(&self, value: &ast::Value) -> Value {
        match value {
            ast::Value::Null => Value::Null,
            ast::Value::Variable(name) => self.variables[name.as_str()].clone(),
            ast::Value::Enum(name) => name.as_str().into(),
            ast::Value::String(text) => text.as_str().into(),
            ast::Value::Boolean(flag) => (*flag).into(),
            ast::Value::Int(_) => value.to_i32().into(),
            ast::Value::Float(_) => value.to_f64().into(),
            ast::Value::List(items) => items.iter().map(|item| self.value(item)).collect(),
            ast::Value::Object(fields) => {
                fields.iter().map(|(name, it)| (name.as_str(), self.value(it))).collect()
            }
        }
    }
}

fn key(field: &Field) -> String {
    field.alias.as_ref().unwrap_or(&field.name).to_string()
}

fn page_size(arguments: &Value) -> usize {
    arguments["first"].as_u64().map_or(DEFAULT_PAGE, |size| size as usize)
}
