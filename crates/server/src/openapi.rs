//! The OpenAPI document, which derives from the types of the handlers' arguments and replies.

use crate::permissions::get_permission;
use crate::problem::ProblemBody;
use schemars::generate::SchemaSettings;
use schemars::{JsonSchema, SchemaGenerator};
use serde_json::{Value, json};

/// The part of the document that describes one route.
pub struct Operation<'a> {
    json: Value,
    replies: &'a mut SchemaGenerator,
}

/// An argument or a reply of a handler.
pub trait Describe {
    fn describe(_operation: &mut Operation) {}
}

impl<S> Describe for axum::extract::State<S> {}

impl Describe for axum::http::HeaderMap {}

impl Describe for crate::Caller {}

/// Its parameters are those of the route's path.
impl<T> Describe for crate::request::Path<T> {}

impl<T: Describe, E> Describe for Result<T, E> {
    fn describe(operation: &mut Operation) {
        T::describe(operation);
    }
}

/// A handler, by the tuple of its arguments.
pub trait DescribeHandler<Arguments> {
    fn describe(operation: &mut Operation);
}

macro_rules! describe_handlers {
    ($(($($argument:ident),*))*) => {$(
        impl<F: Fn($($argument),*) -> R, R: Future<Output: Describe>, $($argument: Describe),*> DescribeHandler<($($argument,)*)> for F {
            fn describe(operation: &mut Operation) {
                $($argument::describe(operation);)*
                R::Output::describe(operation);
            }
        }
    )*};
}

describe_handlers!(()(A)(A, B)(A, B, C)(A, B, C, D)(A, B, C, D, E)(A, B, C, D, E, G));

fn create_input_schema<T: JsonSchema>() -> Value {
    let settings = SchemaSettings::draft2020_12()
        .with(|settings| (settings.inline_subschemas, settings.meta_schema) = (true, None));
    let mut schema = settings.into_generator().into_root_schema_for::<T>();
    schema.remove("title");
    schema.to_value()
}

impl Operation<'_> {
    pub fn add_parameter(&mut self, name: &str, location: &str, mut schema: Value) {
        let mut parameter = json!({"name": name, "in": location, "required": location == "path"});
        if let Some(description) = schema.as_object_mut().and_then(|schema| schema.remove("description")) {
            parameter["description"] = description;
        }
        parameter["schema"] = schema;
        self.json["parameters"].as_array_mut().expect("an operation starts with a list of parameters").push(parameter);
    }

    pub fn add_query<T: JsonSchema>(&mut self) {
        for (name, schema) in create_input_schema::<T>()["properties"].as_object().into_iter().flatten() {
            self.add_parameter(name, "query", schema.clone());
        }
    }

    pub fn add_body<T: JsonSchema>(&mut self, media_type: &str) {
        self.json["requestBody"]["content"][media_type] = json!({"schema": create_input_schema::<T>()});
    }

    pub fn add_json_reply<T: JsonSchema>(&mut self, status: u16, description: &str) {
        let schema = self.replies.subschema_for::<T>();
        self.add_reply(status, description, &[])["content"]["application/json"] = json!({"schema": schema});
    }

    pub fn add_reply(&mut self, status: u16, description: &str, media_types: &[&str]) -> &mut Value {
        let reply = &mut self.json["responses"][status.to_string()];
        reply["description"] = description.into();
        media_types.iter().for_each(|media_type| reply["content"][media_type] = json!({}));
        reply
    }
}

/// Describes one route when the document is first asked for, so that a server's start does not wait for it.
pub struct Entry {
    pub route: &'static str,
    pub summary: &'static str,
    /// The path of the handler, whose name is the operation's id.
    pub handler: &'static str,
    pub describe: fn(&mut Operation),
}

fn to_camel_case(name: &str) -> String {
    let capitalize =
        |(index, word): (usize, &str)| if index == 0 { word.into() } else { word[..1].to_uppercase() + &word[1..] };
    name.split('_').enumerate().map(capitalize).collect()
}

pub fn create_document(entries: &[Entry]) -> Value {
    let settings = SchemaSettings::draft2020_12()
        .for_serialize()
        .with(|settings| settings.definitions_path = "/components/schemas".into());
    let (mut replies, mut paths) = (settings.into_generator(), json!({}));
    let problem = json!({"application/problem+json": {"schema": replies.subschema_for::<ProblemBody>()}});
    for Entry { route, summary, handler, describe } in entries {
        let (methods, path) = route.split_once(' ').unwrap_or_default();
        let (path, id) = (path.replace("{*", "{"), to_camel_case(handler.rsplit("::").next().unwrap_or_default()));
        let json = json!({"operationId": id, "summary": summary, "parameters": [], "responses": {}});
        let mut operation = Operation { json, replies: &mut replies };
        for name in path.split('/').filter_map(|part| part.strip_prefix('{')?.strip_suffix('}')) {
            operation.add_parameter(name, "path", json!({"type": if name == "number" { "integer" } else { "string" }}));
        }
        describe(&mut operation);
        let mut json = operation.json;
        json["responses"]["default"] =
            json!({"description": "The request is refused, or cannot be served for now", "content": problem});
        if json["responses"].get("500").is_some() {
            json["responses"]["500"]["content"]["application/problem+json"] =
                problem["application/problem+json"].clone();
        }
        match get_permission(route).get_role() {
            Some(role) => json["x-role"] = json!(role),
            None => json["security"] = json!([]),
        }
        // A route with several methods is described by POST.
        let method = if methods.contains(',') || methods == "ANY" { "POST" } else { methods };
        paths[&path][method.to_lowercase()] = json;
    }
    json!({
        "openapi": "3.1.0",
        "info": {
            "title": "Retoma",
            "version": env!("CARGO_PKG_VERSION"),
            "description": "Times are milliseconds since 1970. Sensitive data is masked. `x-role` is the least role that an operation needs.",
        },
        "security": [{"token": []}],
        "paths": paths,
        "components": {"securitySchemes": {"token": {"type": "http", "scheme": "bearer"}}, "schemas": replies.take_definitions(true)},
    })
}
