"""Turn saved output and pastes into Runs. `folder` finds the inputs, and what lies beside each. `files` tells what a
file is, and takes it through these stages:

syntax/   gets cells out of HTML, JSON and SQL, and numbers out of cells
scan/     finds the tables and records in a text
formats/  reads the cells under a header as Rows, with one module for each format
context/  adds what the log around the rows says, and makes a Block of each process
runs/     puts each Block on a machine, a build and a policy, as Runs

The stages share `rows` (what passes between them), `options` (what the user adds), `report` (what the user is told),
`labels` (people's words for a build), `fields` (what scripts put around results) and `llama_bench` (its spellings).
`text` decodes bytes, and `vulkaninfo` reads a device's memory.
"""
