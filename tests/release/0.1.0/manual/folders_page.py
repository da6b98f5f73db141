from statekernel.kits import folders

data = folders.data("acme")
data.write("reports/today.md", "All green")
data.move("reports/today.md", "reports/monday.md")
assert data.read("reports/monday.md") == b"All green"
assert [entry.name for entry in data.list("reports").entries] == ["monday.md"]
data.delete("reports", recursive=True)

scratch = folders.scratch("acme", "any session id").create()
print(scratch.scratchpad, scratch.tasks)  # An agent may write in these directly.
