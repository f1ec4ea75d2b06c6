//! Tool definitions, brought to one form so that a tool hashes the same whichever library lists it.

use spanledger_model::{Block, BlockKind, Role};

use super::texts::ReadAs;
use super::{BlockList, Flat, Json, TextReader, label, quoted};

const SCHEMA_KEYS: &[&str] = &[
    "parameters",
    "input_schema",
    "inputSchema.json",
    "inputSchema.jsonSchema",
    "inputSchema",
    "parameters_json_schema",
    "parametersJsonSchema",
];
/// A tool of any other type is one that the provider defines, such as web search.
const OWN_TOOL_TYPES: [&str; 4] = ["function", "custom", "tool", "unknown"];
const LEFT_OUT_OF_BUILT_INS: [&str; 3] = ["authorization", "headers", "cache_control"];

impl TextReader<'_> {
    /// A list of definitions or one of them. Each may be JSON text within the JSON. Bare names are left out.
    pub fn tool_definitions(&mut self, text: &str) -> BlockList {
        Json::container(text).map(|json| self.tool_definitions_in(json)).unwrap_or_default()
    }

    pub fn tool_definitions_in(&mut self, json: Json) -> BlockList {
        self.once(ReadAs::ToolDefinitions, json.raw(), |texts| {
            let tools = json.items().chain(json.is_object().then_some(json));
            let read = |tool: Json| {
                let text = tool.string().unwrap_or(tool.raw().into());
                let tool = Json::container(&text)?;
                // `tools` is a namespace of the Responses API.
                let declared = tool.object().any(&["functionDeclarations", "function_declarations", "tools"]);
                let tools =
                    declared.into_iter().flat_map(Json::items).chain(declared.is_none().then_some(tool));
                Some(tools.map(|tool| texts.tool_definition(tool)).collect::<BlockList>())
            };
            tools.filter_map(read).collect()
        })
    }

    /// Definitions flattened into `N.name`, `N.description` and `N.parameters`.
    pub fn flat_tool_definitions(&mut self, tools: &[Flat]) -> BlockList {
        let read = |tool: &Flat| {
            let schema = tool.text(&["parameters", "input_schema", "arguments"]);
            let schema = schema.as_deref().and_then(Json::container);
            Some(self.definition(&tool.text(&["name"])?, tool.text(&["description"]).as_deref(), schema))
        };
        tools.iter().filter_map(read).collect()
    }

    fn tool_definition(&mut self, json: Json) -> BlockList {
        let outer = json.object();
        let inner = outer
            .any(&["function", "toolSpec", "custom", "data"])
            .filter(|inner| inner.is_object())
            .map(Json::object);
        let tool = inner.as_ref().unwrap_or(&outer);
        let Some(name) = tool.string(&["name", "server_label", "type"]) else { return BlockList::default() };
        let schema = tool.any(SCHEMA_KEYS).map(|schema| schema.string().unwrap_or(schema.raw().into()));
        let schema = schema.as_deref().and_then(Json::container);
        let is_built_in = inner.is_none()
            && schema.is_none()
            && outer.string(&["type"]).is_some_and(|kind| !OWN_TOOL_TYPES.contains(&&*kind));
        let mut transcript = match is_built_in {
            true => self.built_in_definition(&name, json),
            false => self.definition(&name, tool.string(&["description"]).as_deref(), schema),
        };
        if let Some(control) = outer.any(&["cache_control", "providerOptions.anthropic.cacheControl"]) {
            transcript.mark_breakpoint(control.raw());
        }
        if json.is_cut {
            transcript.mark_cut();
        }
        transcript
    }

    /// It keeps its own keys, since a request is not valid without them.
    fn built_in_definition(&mut self, name: &str, json: Json) -> BlockList {
        let kept = json
            .members()
            .filter(|(key, value)| !LEFT_OUT_OF_BUILT_INS.contains(&&**key) && value.raw() != "null");
        let mut members: Vec<String> =
            kept.map(|(key, value)| format!("{}:{}", quoted(&key), value.compact())).collect();
        members.sort();
        self.definition_block(name, &format!("{{{}}}", members.join(",")))
    }

    fn definition(&mut self, name: &str, description: Option<&str>, schema: Option<Json>) -> BlockList {
        let description =
            description.map(|text| format!(r#","description":{}"#, quoted(text))).unwrap_or_default();
        let schema =
            schema.map(|schema| format!(r#","parameters":{}"#, schema.compact())).unwrap_or_default();
        self.definition_block(name, &format!(r#"{{"name":{}{description}{schema}}}"#, quoted(name)))
    }

    fn definition_block(&mut self, name: &str, text: &str) -> BlockList {
        let text = self.add(text);
        let block = Block {
            role: Role::System,
            kind: BlockKind::ToolDefinition,
            text,
            name: label(name),
            ..Block::default()
        };
        BlockList { blocks: vec![block], ..BlockList::default() }
    }
}
