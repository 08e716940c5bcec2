"""web3.py against the testnet that run.sh started."""

import json
import os
import unittest
from pathlib import Path

from web3 import Web3
from web3.exceptions import ContractCustomError, ContractLogicError
from web3.middleware import SignAndSendRawMiddlewareBuilder

TESTNET = json.loads(Path(os.environ["TESTNET"], "network.json").read_text())
COUNTER = json.loads(Path(os.environ["FOUNDRY_OUT"], "Counter.sol", "Counter.json").read_text())


class Web3Py(unittest.TestCase):
    def test_deploys_calls_reads_logs_and_recognises_reverts(self) -> None:
        web3 = Web3(Web3.HTTPProvider(TESTNET["rpc"]))
        sender = web3.eth.account.from_key(TESTNET["accounts"][0]["private_key"])
        web3.middleware_onion.inject(SignAndSendRawMiddlewareBuilder.build(sender), layer=0)
        web3.eth.default_account = sender.address

        factory = web3.eth.contract(abi=COUNTER["abi"], bytecode=COUNTER["bytecode"]["object"])
        created = web3.eth.wait_for_transaction_receipt(factory.constructor(7).transact(), timeout=60)
        counter = factory(created["contractAddress"])
        receipt = web3.eth.wait_for_transaction_receipt(counter.functions.add(35).transact(), timeout=60)

        self.assertEqual((receipt["status"], counter.functions.number().call()), (1, 42))
        logs = counter.events.Added().get_logs(from_block=0)
        self.assertEqual([dict(log["args"]) for log in logs], [{"by": sender.address, "amount": 35}])
        with self.assertRaisesRegex(ContractLogicError, "nothing to add"):
            counter.functions.add(0).transact()
        with self.assertRaises(ContractCustomError):
            counter.functions.add(101).call()
