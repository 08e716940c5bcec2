import assert from "node:assert/strict";

import { network } from "hardhat";

const { ethers } = await network.create();
const counter = await (await ethers.deployContract("Counter", [7])).waitForDeployment();
await (await counter.add(35)).wait();
await assert.rejects(counter.add(0), /nothing to add/);
const [added] = await counter.queryFilter("Added");
console.log(JSON.stringify({ address: counter.target, added: Number(added.data) }));
