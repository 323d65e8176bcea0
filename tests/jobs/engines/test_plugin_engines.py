from installed_packages import installed

ENGINE = """
    from calve.jobs.engines.local import LocalEngine

    class Named(LocalEngine):
        def __init__(self, pool):
            super().__init__(1)
            self.name = pool.address

        def map(self, *arguments):
            yield from super().map(*arguments)
            self.places = {self.name}
"""


def test_a_pool_or_the_command_line_names_it(project):
    project.records("data/a.jsonl", ["one"])
    with installed(project.folder, "toy", {"calve.engines": "named = toy:Named"}, ENGINE):
        project.run(top="pools: {far: {engine: named, address: there}}")
        assert project.cli("run", project.job("use: split"), "--engine", "named", "--address", "here").status == 0
    assert [version.stages[-1].ran_on for version in project.corpus.log()] == [("here",), ("far: there",)]
    assert "There is no engine 'named'" in project.cli("run", "job.yaml", "--engine", "named").err
