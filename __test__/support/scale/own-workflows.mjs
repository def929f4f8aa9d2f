// A user's workflows file, which takes runspool's workflow in.
export * from 'runspool/temporal/workflow'

export const greet = async () => 'Hello'
