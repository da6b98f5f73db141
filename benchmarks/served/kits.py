from benchmarks.kits import all_cases

globals().update({case.definition.name: case.definition for case in all_cases()})
