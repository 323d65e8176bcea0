SamplingParams = StructuredOutputsParams = dict
