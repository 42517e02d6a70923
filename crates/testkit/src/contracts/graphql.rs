//! Checks GraphQL requests, replies and webhook payloads against a schema.

use std::collections::BTreeMap;
use std::path::Path;

use apollo_compiler::ast::Type;
use apollo_compiler::executable::{Field, Selection, SelectionSet};
use apollo_compiler::request::coerce_variable_values;
use apollo_compiler::schema::ExtendedType;
use apollo_compiler::validation::Valid;
use apollo_compiler::{ExecutableDocument, Schema};
use serde_json::{Map, Value};

/// `Err` says what is wrong, and where.
type Verdict = Result<(), String>;
/// Takes a type's name, the object, and where it is.
type CheckObject<'a> = dyn Fn(&str, &Map<String, Value>, &str) -> Verdict + 'a;

pub struct GraphQl {
    schema: Valid<Schema>,
}

impl GraphQl {
    pub fn load(schema_file: &Path) -> Self {
        let text = std::fs::read_to_string(schema_file).unwrap();
        // Vendors' schemas break small rules of the specification, and are the contract regardless.
        Self { schema: Valid::assume_valid(Schema::parse(text, schema_file).unwrap()) }
    }

    /// `request` is the whole body: `query`, and optionally `variables` and `operationName`.
    pub fn check_request(&self, request: &Value) -> Verdict {
        self.parse(request).map(drop)
    }

    /// Checks the request, and that the reply holds exactly what it selected, or errors.
    pub fn check_exchange(&self, request: &Value, reply: &Value) -> Verdict {
        let document = self.parse(request)?;
        let errors = reply["errors"].as_array().map_or(&[][..], Vec::as_slice);
        if errors.iter().any(|error| !error["message"].is_string()) {
            return Err("an error has no message".to_owned());
        }
        let Some(data) = reply["data"].as_object() else {
            return if errors.is_empty() { Err("neither data nor errors".into()) } else { Ok(()) };
        };
        let root =
            &document.operations.get(request["operationName"].as_str()).unwrap().selection_set;
        let reply = Reply { contract: self, document: &document, variables: &request["variables"] };
        reply.check_object(&root.ty, &[root], data, "data")
    }

    /// For what comes without a selection, such as a webhook: it has every field of the type that
    /// cannot be null, and no field that the type lacks.
    pub fn check_payload(&self, type_name: &str, payload: &Value) -> Verdict {
        let object = payload.as_object().ok_or(format!("{type_name} is not an object"))?;
        self.check_whole(type_name, object, type_name)
    }

    fn parse(&self, request: &Value) -> Result<Valid<ExecutableDocument>, String> {
        let query = request["query"].as_str().ok_or("the request has no query")?;
        let document = ExecutableDocument::parse_and_validate(&self.schema, query, "request")
            .map_err(|invalid| invalid.errors.to_string())?;
        let operation = document
            .operations
            .get(request["operationName"].as_str())
            .map_err(|error| error.message().to_string())?;
        let given = request["variables"].as_object().cloned().unwrap_or_default();
        let is_declared = |name: &str| operation.variables.iter().any(|it| it.name == name);
        if let Some(name) = given.keys().find(|name| !is_declared(name)) {
            return Err(format!("the variable ${name} is not declared"));
        }
        let given = serde_json::from_value(Value::Object(given)).unwrap();
        coerce_variable_values(&self.schema, operation, &given)
            .map_err(|error| error.message().to_string())?;
        Ok(document)
    }

    fn check_whole(&self, type_name: &str, object: &Map<String, Value>, at: &str) -> Verdict {
        let fields = &self.schema.get_object(type_name).ok_or(format!("no {type_name}"))?.fields;
        if let Some(name) = object.keys().find(|name| !fields.contains_key(name.as_str())) {
            return Err(format!("{at}: {type_name} has no field {name}"));
        }
        fields.iter().try_for_each(|(name, field)| {
            let value = object.get(name.as_str()).unwrap_or(&Value::Null);
            self.check_value(&field.ty, value, &format!("{at}.{name}"), &|ty, object, at| {
                self.check_whole(ty, object, at)
            })
        })
    }

    /// `check_object` is given each concrete type that an object could be, until one fits.
    fn check_value(
        &self,
        ty: &Type,
        value: &Value,
        at: &str,
        check_object: &CheckObject,
    ) -> Verdict {
        let name = ty.inner_named_type().as_str();
        let fits = match (value, &self.schema.types[name]) {
            (Value::Null, _) => !ty.is_non_null(),
            (Value::Array(items), _) if ty.is_list() => {
                return items.iter().enumerate().try_for_each(|(index, item)| {
                    self.check_value(ty.item_type(), item, &format!("{at}[{index}]"), check_object)
                });
            }
            _ if ty.is_list() => false,
            (_, ExtendedType::Scalar(_)) => match name {
                "Int" => value.as_i64().is_some_and(|number| i32::try_from(number).is_ok()),
                "Float" => value.is_number(),
                "Boolean" => value.is_boolean(),
                "String" | "ID" | "DateTime" | "URI" => value.is_string(),
                _ => true,
            },
            (Value::String(text), ExtendedType::Enum(it)) => it.values.contains_key(text.as_str()),
            (Value::Object(object), _) => {
                let concrete = self.schema.types.iter().filter(|(candidate, definition)| {
                    definition.is_object() && self.is_a(candidate, name)
                });
                let verdicts: Vec<_> =
                    concrete.map(|(ty, _)| check_object(ty, object, at)).collect();
                if !verdicts.is_empty() && verdicts.iter().all(Result::is_err) {
                    let faults: Vec<_> = verdicts.into_iter().filter_map(Result::err).collect();
                    return Err(faults.join("; or "));
                }
                !verdicts.is_empty()
            }
            _ => false,
        };
        if fits { Ok(()) } else { Err(format!("{at}: {value} is not {ty}")) }
    }

    fn is_a(&self, concrete: &str, other: &str) -> bool {
        concrete == other || self.schema.is_subtype(other, concrete)
    }
}

struct Reply<'a> {
    contract: &'a GraphQl,
    document: &'a ExecutableDocument,
    variables: &'a Value,
}

impl<'a> Reply<'a> {
    fn check_object(
        &self,
        type_name: &str,
        selections: &[&'a SelectionSet],
        object: &Map<String, Value>,
        at: &str,
    ) -> Verdict {
        let mut selected = BTreeMap::new();
        selections.iter().for_each(|set| self.collect(type_name, set, &mut selected));
        if let Some(key) = object.keys().find(|key| !selected.contains_key(key.as_str())) {
            return Err(format!("{at}.{key} was not selected"));
        }
        selected.iter().try_for_each(|(key, fields)| {
            let at = format!("{at}.{key}");
            let value = object.get(*key).ok_or(format!("{at} is missing"))?;
            if fields[0].name == "__typename" && value != type_name {
                return Err(format!("{at} is not {type_name}"));
            }
            let inner: Vec<_> = fields.iter().map(|field| &field.selection_set).collect();
            self.contract.check_value(fields[0].ty(), value, &at, &|ty, object, at| {
                self.check_object(ty, &inner, object, at)
            })
        })
    }

    /// The fields that `set` selects on an object of this type, by their keys in the reply.
    fn collect(
        &self,
        type_name: &str,
        set: &'a SelectionSet,
        selected: &mut BTreeMap<&'a str, Vec<&'a Field>>,
    ) {
        if !self.contract.is_a(type_name, &set.ty) {
            return;
        }
        for selection in &set.selections {
            if self.condition(selection, "skip") == Some(true)
                || self.condition(selection, "include") == Some(false)
            {
                continue;
            }
            match selection {
                Selection::Field(field) => {
                    selected.entry(field.response_key().as_str()).or_default().push(field);
                }
                Selection::InlineFragment(it) => {
                    self.collect(type_name, &it.selection_set, selected)
                }
                Selection::FragmentSpread(it) => {
                    let fragment = &self.document.fragments[&it.fragment_name];
                    self.collect(type_name, &fragment.selection_set, selected);
                }
            }
        }
    }

    fn condition(&self, selection: &Selection, directive: &str) -> Option<bool> {
        let value = selection.directives().get(directive)?.specified_argument_by_name("if")?;
        value.to_bool().or_else(|| self.variables[value.as_variable()?.as_str()].as_bool())
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn contract() -> GraphQl {
        let schema = "type Query { pets(kind: Kind!): [Pet!]! } enum Kind { ANY }
            union Pet = Cat | Dog  type Cat { lives: Int! }  type Dog { name: String }";
        GraphQl { schema: Schema::parse_and_validate(schema, "schema").unwrap() }
    }

    fn request(kind: &str) -> Value {
        let query = "query($kind: Kind!) { pets(kind: $kind) { ... on Cat { lives } } }";
        json!({ "query": query, "variables": { "kind": kind } })
    }

    #[test]
    fn a_request_must_fit_the_schema() {
        assert_eq!(contract().check_request(&request("ANY")), Ok(()));
        assert!(contract().check_request(&request("FISH")).is_err());
        assert!(contract().check_request(&json!({ "query": "{ toys }" })).is_err());
    }

    #[test]
    fn a_reply_must_fit_the_selection() {
        let check =
            |pets| contract().check_exchange(&request("ANY"), &json!({ "data": { "pets": pets } }));
        assert_eq!(check(json!([{ "lives": 9 }, {}])), Ok(()));
        for wrong in [json!(null), json!([{ "lives": "9" }]), json!([{ "name": "Rex" }])] {
            assert!(check(wrong.clone()).is_err(), "{wrong}");
        }
    }

    #[test]
    fn a_payload_must_be_whole() {
        assert_eq!(contract().check_payload("Dog", &json!({})), Ok(()));
        assert!(contract().check_payload("Cat", &json!({})).is_err());
        assert!(contract().check_payload("Dog", &json!({ "age": 1 })).is_err());
    }
}
