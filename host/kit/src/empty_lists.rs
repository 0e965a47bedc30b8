//! Fixes a memory leak in what componentize-py 0.25 builds. Its `cabi_realloc` allocates even for an empty list,
//! and nothing frees that, so an instance would grow by some 80 bytes for each record that it is given.

use anyhow::Result;
use wasm_encoder::{BlockType, ComponentSectionId, Encode, InstructionSink, SectionId};
use wasmparser::{BinaryReader, CodeSectionReader, ExternalKind, Parser, Payload, TypeRef};

/// The last two parameters of `cabi_realloc`.
const ALIGNMENT: u32 = 2;
const SIZE: u32 = 3;

/// Makes each `cabi_realloc` of the component's modules allocate nothing for an empty list, as in other languages.
pub(crate) fn allocate_nothing(component: &[u8]) -> Result<Vec<u8>> {
    change_sections(component, ComponentSectionId::CoreModule as u8, |module| match allocator(module)? {
        Some(function) => change_sections(module, SectionId::Code as u8, |code| with_prelude(code, function)),
        None => Ok(module.to_vec()),
    })
}

/// Modules and components are both a header of 8 bytes and then sections.
fn change_sections(wasm: &[u8], id: u8, change: impl Fn(&[u8]) -> Result<Vec<u8>>) -> Result<Vec<u8>> {
    let mut reader = BinaryReader::new(wasm, 0);
    let mut changed = reader.read_bytes(8)?.to_vec();
    while !reader.eof() {
        let found = reader.read_u8()?;
        let length = reader.read_var_u32()?;
        let content = reader.read_bytes(length as usize)?;
        changed.push(found);
        if found == id { change(content)?.encode(&mut changed) } else { content.encode(&mut changed) }
    }
    Ok(changed)
}

/// The index of `cabi_realloc` among the functions that the module defines.
fn allocator(module: &[u8]) -> Result<Option<u32>> {
    let mut imported = 0;
    for payload in Parser::new(0).parse_all(module) {
        match payload? {
            Payload::ImportSection(imports) => {
                for import in imports.into_imports() {
                    imported += u32::from(matches!(import?.ty, TypeRef::Func(_)));
                }
            }
            Payload::ExportSection(exports) => {
                let mut exports = exports.into_iter().flatten();
                let found =
                    exports.find(|export| (export.name, export.kind) == ("cabi_realloc", ExternalKind::Func));
                return Ok(found.and_then(|export| export.index.checked_sub(imported)));
            }
            _ => {}
        }
    }
    Ok(None)
}

fn with_prelude(code: &[u8], function: u32) -> Result<Vec<u8>> {
    let bodies = CodeSectionReader::new(BinaryReader::new(code, 0))?;
    let mut changed = Vec::new();
    bodies.count().encode(&mut changed);
    for (index, body) in (0..).zip(bodies) {
        let body = body?;
        let instructions = body.get_binary_reader_for_operators()?.bytes_remaining();
        let (locals, instructions) = body.as_bytes().split_at(body.as_bytes().len() - instructions);
        let prelude = if index == function { prelude() } else { Vec::new() };
        [locals, &prelude, instructions].concat().encode(&mut changed);
    }
    Ok(changed)
}

/// `if size == 0 && alignment > 1 { return alignment }`. Lists of bytes are left out, since componentize-py frees those.
fn prelude() -> Vec<u8> {
    let mut bytes = Vec::new();
    let mut sink = InstructionSink::new(&mut bytes);
    sink.local_get(SIZE).i32_eqz().local_get(ALIGNMENT).i32_const(1).i32_gt_u().i32_and();
    sink.if_(BlockType::Empty).local_get(ALIGNMENT).return_().end();
    bytes
}
