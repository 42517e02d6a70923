//! Linked JSON records, and Linear's filter language over them.

use std::collections::HashMap;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use lightsout_core::Timestamp;
use serde_json::{Value, json};

#[derive(Default)]
pub(super) struct Graph {
    /// Oldest first.
    records: Vec<Value>,
    positions: HashMap<String, usize>,
    last_tick: Timestamp,
}

/// A field that holds another record.
pub(super) fn link(id: &str) -> Value {
    json!({ "link": id })
}

/// A connection to the records of a type whose `field` links to the one that holds this.
pub(super) fn backlinks(type_name: &str, field: &str) -> Value {
    json!({ "connection": type_name, "by": field })
}

/// A connection to exactly these records.
pub(super) fn listed(ids: &[&str]) -> Value {
    json!({ "connection": ids.iter().map(|id| link(id)).collect::<Value>() })
}

pub(super) fn id_of(record_or_link: &Value) -> &str {
    record_or_link["id"].as_str().or(record_or_link["link"].as_str()).unwrap_or_default()
}

/// Sets each of `fields` on `record`.
pub(super) fn merge(record: &mut Value, fields: &Value) {
    fields.as_object().unwrap().iter().for_each(|(name, value)| record[name] = value.clone());
}

pub(super) fn time_of(text: &Value) -> SystemTime {
    humantime::parse_rfc3339(text.as_str().unwrap()).unwrap()
}

impl Graph {
    /// The time, and never the same one twice.
    pub(super) fn tick(&mut self) -> String {
        self.last_tick = Timestamp(self.last_tick.0 + 1).max(SystemTime::now().into());
        let time = UNIX_EPOCH + Duration::from_millis(self.last_tick.0);
        humantime::format_rfc3339_millis(time).to_string()
    }

    /// Gives it an id unless it has one.
    pub(super) fn insert(&mut self, type_name: &str, fields: Value) -> String {
        let (position, now) = (self.records.len(), self.tick());
        let id = format!("00000000-0000-4000-8000-{position:012x}");
        let mut record =
            json!({ "__typename": type_name, "id": id, "createdAt": now, "updatedAt": now });
        merge(&mut record, &fields);
        let id = id_of(&record).to_owned();
        self.positions.insert(id.clone(), position);
        self.records.push(record);
        id
    }

    pub(super) fn update(&mut self, id: &str, fields: &Value) {
        let now = self.tick();
        let record = &mut self.records[self.positions[id]];
        merge(record, fields);
        record["updatedAt"] = now.into();
    }

    /// Even of a deleted record, as in Linear.
    pub(super) fn is_taken(&self, id: &str) -> bool {
        self.positions.contains_key(id)
    }

    /// Null if there is none.
    pub(super) fn get(&self, id: &str) -> &Value {
        let record = self.positions.get(id).map(|position| &self.records[*position]);
        record.filter(|record| record["deleted"] != true).unwrap_or(&Value::Null)
    }

    pub(super) fn follow<'a>(&'a self, value: &'a Value) -> &'a Value {
        value["link"].as_str().map_or(value, |id| self.get(id))
    }

    /// Oldest first.
    pub(super) fn all(&self, type_name: &str) -> Vec<&Value> {
        self.records
            .iter()
            .filter(|it| it["__typename"] == type_name && it["deleted"] != true)
            .collect()
    }

    /// What is in one of `owner`'s connections, oldest first.
    pub(super) fn members<'a>(&'a self, owner: &'a Value, field: &str) -> Vec<&'a Value> {
        let connection = &owner[field];
        match (&connection["connection"], connection["by"].as_str()) {
            (Value::Array(links), _) => links.iter().map(|it| self.follow(it)).collect(),
            (Value::String(type_name), by) => {
                let belongs = |it: &&Value| by.is_none_or(|by| id_of(&it[by]) == id_of(owner));
                self.all(type_name).into_iter().filter(belongs).collect()
            }
            _ => panic!("{field} is not a connection"),
        }
    }

    pub(super) fn matches(&self, subject: &Value, filter: &Value) -> bool {
        let subject = self.follow(subject);
        filter.as_object().into_iter().flatten().all(|(key, wanted)| {
            let items = || wanted.as_array().unwrap().iter();
            let lower = |text: &Value| text.as_str().map(str::to_lowercase);
            match key.as_str() {
                "or" => items().any(|filter| self.matches(subject, filter)),
                "eq" => subject == wanted,
                "eqIgnoreCase" => lower(subject) == lower(wanted),
                "in" => items().any(|item| item == subject),
                "nin" => items().all(|item| item != subject),
                "gte" => time_of(subject) >= moment(wanted),
                field if subject[field].get("connection").is_some() => {
                    self.members(subject, field).iter().any(|it| self.matches(it, &wanted["some"]))
                }
                field => self.matches(&subject[field], wanted),
            }
        })
    }
}

/// A time, or a number of seconds before now.
fn moment(value: &Value) -> SystemTime {
    match value.as_str().unwrap().strip_prefix("-PT").and_then(|rest| rest.strip_suffix('S')) {
        Some(seconds) => SystemTime::now() - Duration::from_secs(seconds.parse().unwrap()),
        None => time_of(value),
    }
}
